// Each figure shows the panels that its menus choose, and the address keeps those choices.
const phone = matchMedia("screen and (max-width: 600px)");
const widthMenu = document.querySelector("nav select");
const folds = [...document.querySelectorAll(".fold")];
const layout = () => (phone.matches ? "column" : widthMenu.value);

class Figure {
  constructor(node) {
    this.node = node;
    this.panels = report.blocks[node.id].map((panel, number) => ({ ...panel, number }));
    this.names = [...new Set(this.panels.flatMap(({ options }) => Object.keys(options)))];
    this.drawing = Promise.resolve([]);
    prepareTables(node.querySelector(".panels"));
  }

  // Each menu lists what fits the choices to its left.
  choose() {
    let fitting = this.panels;
    const menus = [];
    for (const name of this.names) {
      const values = [...new Set(fitting.map(({ options }) => options[name]))];
      const wanted = address.choices.get(`${this.node.id}.${name}`);
      const value = values.includes(wanted) ? wanted : values[0];
      fitting = fitting.filter(({ options }) => options[name] === value);
      const varies = new Set(this.panels.map(({ options }) => options[name])).size > 1;
      if (varies && value !== undefined) menus.push({ name, value, values });
    }
    return [fitting, menus];
  }

  menu({ name, value, values }) {
    const menu = element("select", { name }, ...values.map((own) => new Option(own, own)));
    menu.value = value;
    menu.onchange = () => {
      address.keep({ [`${this.node.id}.${name}`]: menu.value, at: this.node.id });
      this.show();
      [...this.node.querySelectorAll("select")].find((own) => own.name === name).focus();
    };
    return element("label", {}, `${name} `, menu);
  }

  show() {
    const [[fitting, menus], width] = [this.choose(), layout()];
    const view = JSON.stringify([fitting.map(({ number }) => number), width]);
    if (view === this.view) return this.drawing;
    this.view = view;
    this.node.querySelector(".menus").replaceChildren(...menus.map((own) => this.menu(own)));
    this.node.querySelector(".chosen").textContent = menus.map(({ name, value }) => `${name}: ${value}`).join(" · ");
    this.node.ariaBusy = "true";
    return (this.drawing = this.drawing.then((earlier) => this.draw(fitting, width, earlier)));
  }

  async draw(panels, width, earlier) {
    const area = this.node.querySelector(".panels");
    earlier.forEach((view) => view.finalize());
    area.style.minHeight = `${area.offsetHeight}px`;
    area.querySelectorAll(".drawn").forEach((old) => old.remove());
    const started = [];
    for (const panel of panels) {
      const table = this.node.querySelector(`template[data-panel="${panel.number}"]`)?.content.firstElementChild;
      if (table) {
        const copy = area.appendChild(table.cloneNode(true));
        copy.classList.add("drawn");
        prepareTables(copy);
      } else if (panel.spec !== undefined) {
        started.push(drawChart(panel, area.appendChild(element("div", { className: "chart drawn" })), width));
      }
    }
    const views = await Promise.all(started);
    area.style.minHeight = "";
    this.node.ariaBusy = "false";
    return views;
  }
}

const figures = [...document.querySelectorAll("figure")].map((node) => new Figure(node));
const sectionOf = (fold) => fold.closest("section").dataset.name;
let showing = Promise.resolve();
let isPrinting = false;

// One figure at a time, those that are unfolded first. The rest are drawn too, so that the page can be printed.
async function showAll(target) {
  delete document.body.dataset.ready;
  const waiting = [...figures];
  const isUnfolded = ({ node }) => !node.closest(".fold:not([open])");
  while (waiting.length) {
    const next = waiting.findIndex(isUnfolded);
    if (next < 0) {
      target?.scrollIntoView();
      target = null;
    }
    await waiting.splice(Math.max(next, 0), 1)[0].show();
    await new Promise((resolve) => setTimeout(resolve));
  }
  target?.scrollIntoView();
  document.body.dataset.ready = "true";
}

function redraw(target) {
  showing = showing.then(() => showAll(target));
}

function followAddress() {
  const open = address.choices.get("open")?.split(",");
  if (open) folds.forEach((fold) => (fold.open = open.includes(sectionOf(fold))));
  const target = document.getElementById(address.choices.get("at"));
  const fold = target?.closest(".fold");
  if (fold && !open) fold.open = true;
  widthMenu.value = address.choices.get("width") === "column" ? "column" : "page";
  redraw(target);
}

function keepFolds(changes = {}) {
  address.keep({ open: folds.filter((fold) => fold.open).map(sectionOf).join(","), ...changes });
}

for (const fold of folds) {
  // The fold has not yet moved when its click is heard.
  fold.firstElementChild.onclick = () => setTimeout(() => keepFolds({ at: fold.open ? fold.closest("section").id : null }));
}
for (const [at, link] of document.querySelectorAll("nav a").entries()) {
  link.onclick = (event) => {
    event.preventDefault();
    const section = folds[at].closest("section");
    folds[at].open ||= !section.querySelector(".answer");
    keepFolds({ at: section.id });
    section.scrollIntoView();
  };
}
widthMenu.onchange = () => {
  address.keep({ width: widthMenu.value });
  redraw();
};
phone.onchange = () => isPrinting || redraw();
addEventListener("hashchange", () => {
  address.read();
  followAddress();
});
addEventListener("beforeprint", () => {
  isPrinting = true;
  const closed = [...document.querySelectorAll("details:not([open], .warning)")];
  closed.forEach((own) => (own.open = true));
  const restore = () => {
    closed.forEach((own) => (own.open = false));
    isPrinting = false;
  };
  addEventListener("afterprint", restore, { once: true });
});
followAddress();
