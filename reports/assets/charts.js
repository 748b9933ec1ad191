// Draw one panel's chart with Vega. A `panel` is an entry of `report.blocks`, and `paperWidth` is "page" or "column".
const BITMAP_SCALE = 2.5; // A canvas is drawn this many times larger than it is shown, to look sharp.
const MAX_COORDINATE = 65535;

// Turn a dataset that `_pack_dataset` in reports/page.py packed back into a list of records.
function unpackDataset({ values, columns, rows }) {
  if (!rows) return values;
  return rows.map((row) => Object.fromEntries(columns.map((name, index) => [name, row[index]])));
}

// Return a record for each point of one UMAP picture. `_pack_points` in reports/views/umap.py describes the packing.
function unpackPicture(packed, pictureIndex) {
  const { model, layer, members, xy } = packed.views[pictureIndex];
  const coordinates = new DataView(decodeBase64(xy).buffer);
  const littleEndian = true;
  return packed.members[members].map((sentenceIndex, point) => ({
    ...packed.sentences[sentenceIndex],
    model,
    layer,
    x: coordinates.getUint16(4 * point, littleEndian) / MAX_COORDINATE,
    y: coordinates.getUint16(4 * point + 2, littleEndian) / MAX_COORDINATE,
  }));
}

// Set a value by its dotted path, such as "spec.width".
function setByPath(object, path, value) {
  const keys = path.split(".");
  const lastKey = keys.pop();
  let parent = object;
  for (const key of keys) parent = parent[key];
  parent[lastKey] = value;
}

// Return a panel's Vega-Lite specification with its data, sized and titled for a width. `umapPoints` replace its data.
function buildSpec(panel, paperWidth, umapPoints) {
  const stored = report.specs[panel.spec];
  const spec = structuredClone(stored.spec);
  const changes = { ...spec.usermeta[paperWidth], ...panel.heading[paperWidth] };
  for (const [path, value] of Object.entries(changes)) setByPath(spec, path, value);
  spec.datasets = {};
  for (const name of stored.datasets) spec.datasets[name] = umapPoints ?? unpackDataset(report.datasets[name]);
  return spec;
}

// Send each click to the point that the tooltip lists first. Vega would take whichever point is drawn on top.
function clickNearestPoint(picture) {
  const redirect = (event) => {
    if (!event.isTrusted) return; // This is the click that was sent on.
    const [nearest] = findPointsUnderPointer(picture, event);
    if (!nearest) return;
    event.stopPropagation();
    nearest.node.dispatchEvent(new MouseEvent("click", event));
  };
  picture.addEventListener("click", redirect, { capture: true });
}

// When a point of the UMAP explorer is clicked, list that sentence and its translations under the chart.
function listTranslationsOnClick(vegaView, points, container) {
  let list = null;
  vegaView.addEventListener("click", (event, item) => {
    list?.remove();
    if (item?.datum?.text === undefined) return;
    const translations = points.filter((point) => point.id === item.datum.id);
    const rows = translations.map((point) => [point.language, point.text]);
    list = createElement("div", { className: "table drawn" }, createTable(["Language", "Sentence"], rows));
    container.after(list);
  });
}

// Draw a panel's chart and its save buttons in `container`, and return Vega's view of it.
async function drawChart(panel, container, paperWidth) {
  const umapPoints = panel.views?.flatMap((index) => unpackPicture(report.points[panel.points], index));
  const spec = buildSpec(panel, paperWidth, umapPoints);
  const picture = container.appendChild(createElement("div"));
  // UMAP's grid of small pictures has too many points to make an SVG element of each.
  const isBitmap = umapPoints && !panel.explorer;
  const { view } = await vegaEmbed(picture, spec, {
    mode: "vega-lite",
    actions: false,
    defaultStyle: false,
    renderer: isBitmap ? "none" : "svg",
    tooltip: () => {}, // The page has its own.
  });
  setUpTooltips(picture, spec.usermeta.headings, panel.explorer);
  if (isBitmap) picture.append(await view.toCanvas(BITMAP_SCALE));

  // The style sheet scales the chart from the width that it was drawn at.
  const drawnWidth = picture.querySelector("svg, canvas").getAttribute("width");
  container.style.setProperty("--drawn", isBitmap ? drawnWidth / BITMAP_SCALE : drawnWidth);
  if (panel.explorer) {
    clickNearestPoint(picture);
    listTranslationsOnClick(view, umapPoints, container);
  }
  container.append(createSaveButtons(view, spec, panel, paperWidth));
  return view;
}
