// The buttons that save a table as CSV or LaTeX, a chart as SVG or PNG at a paper's width, or a chart's data as CSV.
// The pictures are sized as `report --export` sizes them, in reports/exports.py. `paperWidth` is "page" or "column".
const CSS_PIXELS_PER_INCH = 96;
const POINTS_PER_PIXEL = 0.75;
const PNG_PIXELS_PER_INCH = 300;
// A canvas writes no resolution into its PNG, and LaTeX would then set the picture far too large. This is PNG's pHYs
// chunk for 300 pixels an inch, to insert after the file's header.
const PNG_RESOLUTION_CHUNK = Uint8Array.of(0, 0, 0, 9, 112, 72, 89, 115, 0, 0, 46, 35, 0, 0, 46, 35, 1, 120, 165, 63, 118);
const PNG_HEADER_BYTES = 33;
const MIN_SCALE = 7 / 7.5; // Text is drawn at 7.5 pt, and must not shrink below 7 pt.
const DOWNLOAD_MILLISECONDS = 60000; // How long a file stays in memory for the browser to save.
const BYTE_ORDER_MARK = "\ufeff"; // Without it, Excel garbles a CSV file's text.

function download(fileName, blob) {
  const link = createElement("a", { href: URL.createObjectURL(blob), download: fileName });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), DOWNLOAD_MILLISECONDS);
}

// Save one of the tables' files. `_pack_files` in reports/page.py describes how the page holds them.
async function saveTableFile(fileName) {
  const compressed = new Blob([decodeBase64(report.tableFiles)]);
  const stream = compressed.stream().pipeThrough(new DecompressionStream("deflate"));
  const textByName = await new Response(stream).json();
  download(fileName, new Blob([textByName[fileName]], { type: "application/octet-stream" }));
}

// Return a chart as an SVG of exactly the paper's width. A wide chart is scaled down, and a narrow one is centred.
// One that would be unreadable in a column gets the page's width.
async function makeSvg(vegaView, paperWidth) {
  const svg = new DOMParser().parseFromString(await vegaView.toSVG(), "image/svg+xml").documentElement;
  const drawnWidth = Number(svg.getAttribute("width"));
  const drawnHeight = Number(svg.getAttribute("height"));
  let width = report.widths[paperWidth];
  if (width / drawnWidth < MIN_SCALE) width = report.widths.page;
  const scale = Math.min(1, width / drawnWidth);

  const viewBox = { x: (drawnWidth - width / scale) / 2, y: 0, width: width / scale, height: drawnHeight };
  const background = svg.querySelector("rect");
  for (const [name, value] of Object.entries(viewBox)) background.setAttribute(name, value);
  svg.setAttribute("viewBox", Object.values(viewBox).join(" "));
  svg.setAttribute("width", `${(POINTS_PER_PIXEL * width).toFixed(2)}pt`);
  svg.setAttribute("height", `${(POINTS_PER_PIXEL * drawnHeight * scale).toFixed(2)}pt`);
  return new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" });
}

// Return the picture from `makeSvg` as a PNG.
async function makePng(vegaView, paperWidth) {
  const image = createElement("img", { src: URL.createObjectURL(await makeSvg(vegaView, paperWidth)) });
  await image.decode();
  const width = Math.round((image.width * PNG_PIXELS_PER_INCH) / CSS_PIXELS_PER_INCH);
  const height = Math.round((image.height * PNG_PIXELS_PER_INCH) / CSS_PIXELS_PER_INCH);
  const canvas = createElement("canvas", { width, height });
  canvas.getContext("2d").drawImage(image, 0, 0, width, height);
  URL.revokeObjectURL(image.src);
  const png = await new Promise((resolve) => canvas.toBlob(resolve));
  const parts = [png.slice(0, PNG_HEADER_BYTES), PNG_RESOLUTION_CHUNK, png.slice(PNG_HEADER_BYTES)];
  return new Blob(parts, { type: "image/png" });
}

// Return a value as a CSV field. Text is quoted, and a missing value is empty.
function formatCsvField(value) {
  if (typeof value !== "string") return value ?? "";
  // A spreadsheet would run text that starts like a formula, unless an apostrophe comes first.
  const safeText = /^\s*[=+@\t\r-]/.test(value) ? `'${value}` : value;
  return `"${safeText.replaceAll('"', '""')}"`;
}

// Return a chart's data as CSV, with the fields that the chart has headings for. `facts` says what the figure shows,
// and is added to every row.
function makeCsv(spec, facts) {
  const { headings } = spec.usermeta;
  const tables = spec.data?.values ? [spec.data.values] : Object.values(spec.datasets).filter(Array.isArray);
  // Some records only place a line or a label, and have none of those fields.
  const records = tables.flat().filter((record) => Object.keys(headings).some((field) => record[field] != null));
  const fields = Object.keys(headings).filter((field) => records.some((record) => record[field] != null));

  const header = fields.map((field) => headings[field]);
  const rows = records.map((record) => fields.map((field) => record[field]));
  if (facts) {
    header.push("Figure");
    for (const row of rows) row.push(facts);
  }
  const lines = [header, ...rows].map((row) => `${row.map(formatCsvField).join(",")}\n`);
  return new Blob([BYTE_ORDER_MARK, ...lines], { type: "text/csv" });
}

// Make the row of buttons for a chart.
function createSaveButtons(vegaView, spec, panel, paperWidth) {
  const makeFileByFormat = {
    SVG: () => makeSvg(vegaView, paperWidth),
    PNG: () => makePng(vegaView, paperWidth),
    CSV: () => makeCsv(spec, panel.facts),
  };
  const buttons = createElement("p", { className: "tools" });
  for (const [format, makeFile] of Object.entries(makeFileByFormat)) {
    const onclick = async () => download(`${panel.file}.${format.toLowerCase()}`, await makeFile());
    buttons.append(createElement("button", { onclick, title: `Save this view as ${format}` }, format));
  }
  return buttons;
}
