// Drawing one panel's chart, laid out for a page or for a column.
const SHARPNESS = 2.5;

function records({ values, columns, rows }) {
  return values ?? rows.map((row) => Object.fromEntries(columns.map((name, at) => [name, row[at]])));
}

function unpack(packed, number) {
  const { model, layer, members, xy } = packed.views[number];
  const bytes = new DataView(Uint8Array.from(atob(xy), (character) => character.charCodeAt(0)).buffer);
  return packed.members[members].map((sentence, at) => ({
    ...packed.sentences[sentence],
    model,
    layer,
    x: bytes.getUint16(4 * at, true) / 65535,
    y: bytes.getUint16(4 * at + 2, true) / 65535,
  }));
}

function laidOut(panel, layout, points) {
  const stored = report.specs[panel.spec];
  const spec = structuredClone(stored.spec);
  for (const [path, value] of Object.entries({ ...spec.usermeta[layout], ...panel.heading[layout] })) {
    const steps = path.split(".");
    steps.slice(0, -1).reduce((holder, step) => holder[step], spec)[steps.at(-1)] = value;
  }
  const datasets = Object.fromEntries(stored.datasets.map((name) => [name, points ?? records(report.datasets[name])]));
  return { ...spec, datasets };
}

function listTranslations(view, points, holder) {
  let shown = null;
  view.addEventListener("click", (_, item) => {
    shown?.remove();
    if (item?.datum?.text === undefined) return;
    const rows = points.filter(({ id }) => id === item.datum.id).map(({ language, text }) => [language, text]);
    holder.after((shown = element("div", { className: "table drawn" }, plainTable(["Language", "Sentence"], rows))));
  });
}

async function drawChart(panel, holder, layout) {
  const points = panel.views?.flatMap((view) => unpack(report.points[panel.points], view));
  const spec = laidOut(panel, layout, points);
  const picture = holder.appendChild(element("div"));
  // UMAP's small pictures have too many points for SVG elements.
  const isBitmap = points && !panel.explorer;
  const tooltip = explainer(picture, spec.usermeta.headings, panel.explorer);
  const options = { mode: "vega-lite", actions: false, defaultStyle: false, renderer: isBitmap ? "none" : "svg", tooltip };
  const { view } = await vegaEmbed(picture, spec, options);
  if (isBitmap) picture.append(await view.toCanvas(SHARPNESS));
  const drawn = picture.querySelector("svg, canvas").getAttribute("width");
  holder.style.setProperty("--drawn", isBitmap ? drawn / SHARPNESS : drawn);
  if (panel.explorer) listTranslations(view, points, holder);
  holder.append(saveButtons(view, spec, panel, layout));
  return view;
}
