// Run the page: give each figure its menus, show the panels that they choose, and keep the choices in the URL.
// A figure is a block of the report, and a panel is one of its charts or tables. Each section has a "fold": the
// <details> element that the reader opens and closes.
const SCROLL_PAUSE_MILLISECONDS = 100;
const phoneScreen = matchMedia("screen and (max-width: 600px)");
const widthMenu = document.querySelector("nav select");
const folds = [...document.querySelectorAll(".fold")];

// Return "page" or "column": the width that charts are laid out for.
function currentPaperWidth() {
  return phoneScreen.matches ? "column" : widthMenu.value;
}

class Figure {
  constructor(node) {
    this.node = node;
    this.panels = report.blocks[node.id].map((panel, index) => ({ ...panel, index }));
    this.menuNames = distinct(this.panels.flatMap((panel) => Object.keys(panel.options)));
    this.shownState = null; // Says which panels are shown, and at which width.
    this.drawing = Promise.resolve([]); // Resolves to Vega's views of the charts that are shown.
    prepareTables(node.querySelector(".panels"));
  }

  // Return the panels that the URL's choices select, and the menus to offer. Each menu lists only the values that
  // exist for the choices to its left.
  choosePanels() {
    let panels = this.panels;
    const menus = [];
    for (const name of this.menuNames) {
      const values = distinct(panels.map((panel) => panel.options[name]));
      const requested = address.choices.get(`${this.node.id}.${name}`);
      const value = values.includes(requested) ? requested : values[0];
      panels = panels.filter((panel) => panel.options[name] === value);
      const hasAlternatives = distinct(this.panels.map((panel) => panel.options[name])).length > 1;
      if (hasAlternatives && value !== undefined) menus.push({ name, value, values });
    }
    return { panels, menus };
  }

  // Make a labelled menu of `values`, with `value` selected.
  createMenu({ name, value, values }) {
    const menu = createElement("select", { name }, ...values.map((text) => new Option(text, text)));
    menu.value = value;
    menu.onchange = () => {
      address.update({ [`${this.node.id}.${name}`]: menu.value });
      this.show();
      // Showing replaces all the menus, so give the focus to the new one.
      [...this.node.querySelectorAll("select")].find((newMenu) => newMenu.name === name).focus();
      rememberView();
    };
    return createElement("label", {}, `${name} `, menu);
  }

  // Show the chosen panels, unless they are shown already. Return a promise that resolves once they are drawn.
  show() {
    const { panels, menus } = this.choosePanels();
    const paperWidth = currentPaperWidth();
    const state = JSON.stringify([panels.map((panel) => panel.index), paperWidth]);
    if (state === this.shownState) return this.drawing;
    this.shownState = state;
    this.node.querySelector(".menus").replaceChildren(...menus.map((menu) => this.createMenu(menu)));
    // In print, this line stands in for the menus.
    this.node.querySelector(".chosen").textContent = menus.map(({ name, value }) => `${name}: ${value}`).join(" · ");
    this.node.ariaBusy = "true";
    this.drawing = this.drawing.then((oldViews) => this.draw(panels, paperWidth, oldViews));
    return this.drawing;
  }

  // Replace what is drawn by these panels, and return Vega's views of their charts.
  async draw(panels, paperWidth, oldViews) {
    const area = this.node.querySelector(".panels");
    for (const view of oldViews) view.finalize();
    area.style.minHeight = `${area.offsetHeight}px`; // So that the page does not jump meanwhile.
    for (const oldPanel of area.querySelectorAll(".drawn")) oldPanel.remove();

    const pendingCharts = [];
    for (const panel of panels) {
      const template = this.node.querySelector(`template[data-panel="${panel.index}"]`);
      if (template) {
        const table = area.appendChild(template.content.firstElementChild.cloneNode(true));
        table.classList.add("drawn");
        prepareTables(table);
      } else if (panel.spec !== undefined) {
        const container = area.appendChild(createElement("div", { className: "chart drawn" }));
        pendingCharts.push(drawChart(panel, container, paperWidth));
      }
    }
    const views = await Promise.all(pendingCharts);
    area.style.minHeight = "";
    this.node.ariaBusy = "false";
    return views;
  }

  get isUnfolded() {
    return !this.node.closest(".fold:not([open])");
  }
}

const figures = [...document.querySelectorAll("figure")].map((node) => new Figure(node));
let lastRedraw = Promise.resolve();
let isPrinting = false;
let isPlacePending = false; // Whether the page has yet to scroll to the place in the URL.
let scrollTimer = null;

// Show the figures one at a time, those in open sections first. The folded ones follow, to be ready when opened.
async function showAllFigures() {
  delete document.body.dataset.ready;
  const waiting = [...figures];
  while (waiting.length) {
    let next = waiting.findIndex((figure) => figure.isUnfolded);
    if (next < 0) {
      scrollToPendingPlace();
      next = 0;
    }
    const [figure] = waiting.splice(next, 1);
    await figure.show();
    await new Promise((resolve) => setTimeout(resolve)); // Let the browser respond to the reader.
  }
  scrollToPendingPlace();
  document.body.dataset.ready = "true";
}

// Show all figures again, after any redraw that is under way.
function redraw() {
  lastRedraw = lastRedraw.then(showAllFigures);
}

function sectionName(fold) {
  return fold.closest("section").dataset.name;
}

// Open the sections and choose the width as the URL says. Then redraw, which also scrolls to the URL's place.
function followAddress() {
  const openSections = address.choices.get("open")?.split(",");
  const target = document.getElementById(address.choices.get("at"));
  if (openSections) {
    for (const fold of folds) fold.open = openSections.includes(sectionName(fold));
  } else {
    const foldOfTarget = target?.closest(".fold");
    if (foldOfTarget) foldOfTarget.open = true;
  }
  widthMenu.value = address.choices.get("width") === "column" ? "column" : "page";
  isPlacePending = Boolean(target);
  redraw();
}

// Scroll to the place in the URL, if that is still to be done. The figures above it must have been drawn.
function scrollToPendingPlace() {
  if (!isPlacePending) return;
  isPlacePending = false;
  const box = document.getElementById(address.choices.get("at")).getBoundingClientRect();
  const past = Number(address.choices.get("past")) || 0;
  scrollBy(0, Math.round(box.top + past * box.height));
}

// Return the reader's place: the last section or figure that starts above the window's top edge, and how far above.
function findPlace() {
  let place = { at: null, past: null };
  for (const node of document.querySelectorAll("section, figure")) {
    if (node.closest(".fold:not([open])")) continue;
    const { top, height } = node.getBoundingClientRect();
    if (top < 1) place = { at: node.id, past: Math.max(0, -top / height).toFixed(4) };
  }
  return place;
}

// Write to the URL which sections are open, and the reader's place. From then on the page keeps to that place.
function rememberView() {
  isPlacePending = false;
  const open = folds.filter((fold) => fold.open).map(sectionName);
  address.update({ open: open.join(","), ...findPlace() });
}

// The browser would restore the scrolling before the charts are drawn, when the page is still too short.
history.scrollRestoration = "manual";

// Browsers limit how often a page may change its URL, so wait for a pause in the scrolling.
addEventListener("scroll", () => {
  clearTimeout(scrollTimer);
  scrollTimer = setTimeout(() => {
    if (!isPlacePending && !isPrinting) rememberView();
  }, SCROLL_PAUSE_MILLISECONDS);
});

for (const fold of folds) {
  const summary = fold.firstElementChild;
  // A fold opens or closes only after its click has been handled, so wait for that.
  summary.onclick = () => setTimeout(rememberView);
}

for (const [index, link] of document.querySelectorAll("nav a").entries()) {
  link.onclick = (event) => {
    event.preventDefault();
    const fold = folds[index];
    const section = fold.closest("section");
    // The findings show their answer outside their fold, which therefore need not open.
    if (!section.querySelector(".answer")) fold.open = true;
    section.scrollIntoView();
    rememberView();
  };
}

widthMenu.onchange = () => {
  address.update({ width: widthMenu.value });
  redraw();
};

phoneScreen.onchange = () => {
  if (!isPrinting) redraw();
};

addEventListener("hashchange", () => {
  address.read();
  followAddress();
});

// Print with everything drawn and unfolded but the single warnings, and fold it again afterwards.
addEventListener("beforeprint", () => {
  isPrinting = true;
  // The browser does not wait for promises here. But drawing needs no timer and no network, so all its steps are
  // microtasks, and those finish before the browser lays out the pages.
  for (const figure of figures) figure.show();
  const closed = [...document.querySelectorAll("details:not([open], .warning)")];
  for (const details of closed) details.open = true;
  const closeAgain = () => {
    for (const details of closed) details.open = false;
    isPrinting = false;
  };
  addEventListener("afterprint", closeAgain, { once: true });
});

followAddress();
