// Saving the chart on screen at a paper's width, as `report --export` does, or its data.
const PIXELS_AN_INCH = 300;
// A canvas gives no resolution, without which LaTeX would set the picture far too large. This is the chunk for 300.
const RESOLUTION = Uint8Array.of(0, 0, 0, 9, 112, 72, 89, 115, 0, 0, 46, 35, 0, 0, 46, 35, 1, 120, 165, 63, 118);
const PNG_HEADER = 33; // Bytes.
const LEAST_SCALE = 7 / 7.5; // Any smaller, and text would be under 7 pt.

function download(name, blob) {
  const link = element("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

async function paperSvg(view, layout) {
  const svg = new DOMParser().parseFromString(await view.toSVG(), "image/svg+xml").documentElement;
  const [drawn, height] = ["width", "height"].map((name) => Number(svg.getAttribute(name)));
  const width = report.widths[report.widths[layout] / drawn < LEAST_SCALE ? "page" : layout];
  const scale = Math.min(1, width / drawn);
  const box = { x: (drawn - width / scale) / 2, y: 0, width: width / scale, height };
  for (const [name, value] of Object.entries(box)) svg.querySelector("rect").setAttribute(name, value);
  svg.setAttribute("viewBox", Object.values(box).join(" "));
  svg.setAttribute("width", `${(0.75 * width).toFixed(2)}pt`);
  svg.setAttribute("height", `${(0.75 * height * scale).toFixed(2)}pt`);
  return new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" });
}

async function paperPng(view, layout) {
  const image = element("img", { src: URL.createObjectURL(await paperSvg(view, layout)) });
  await image.decode();
  const [width, height] = [image.width, image.height].map((size) => Math.round((size * PIXELS_AN_INCH) / 96));
  const canvas = element("canvas", { width, height });
  canvas.getContext("2d").drawImage(image, 0, 0, width, height);
  URL.revokeObjectURL(image.src);
  const png = await new Promise((resolve) => canvas.toBlob(resolve));
  return new Blob([png.slice(0, PNG_HEADER), RESOLUTION, png.slice(PNG_HEADER)], { type: "image/png" });
}

function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  // A spreadsheet would run text that starts like a formula.
  return `"${(/^\s*[=+@\t\r-]/.test(value) ? `'${value}` : value).replaceAll('"', '""')}"`;
}

function dataCsv(spec, facts) {
  const { headings } = spec.usermeta;
  const tables = spec.data?.values ? [spec.data.values] : Object.values(spec.datasets).filter(Array.isArray);
  const records = tables.flat().filter((row) => Object.keys(headings).some((name) => row[name] != null));
  const fields = Object.keys(headings).filter((name) => records.some((row) => row[name] != null));
  const header = [...fields.map((name) => headings[name]), ...(facts ? ["Figure"] : [])];
  const lines = [header, ...records.map((row) => [...fields.map((name) => row[name]), facts].slice(0, header.length))];
  return new Blob(["\ufeff", ...lines.map((line) => `${line.map(csvCell).join(",")}\n`)], { type: "text/csv" });
}

function saveButtons(view, spec, panel, layout) {
  const makers = { SVG: () => paperSvg(view, layout), PNG: () => paperPng(view, layout), CSV: () => dataCsv(spec, panel.facts) };
  const buttons = Object.entries(makers).map(([form, make]) => {
    const onclick = async () => download(`${panel.file}.${form.toLowerCase()}`, await make());
    return element("button", { onclick, title: `Save this view as ${form}` }, form);
  });
  return element("p", { className: "tools" }, ...buttons);
}
