// The page's data, and making elements. Text enters the page only as text.
const report = JSON.parse(document.getElementById("report-data").textContent);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function plainTable(header, rows) {
  const cell = (text) => element("td", { dir: "auto", className: text.length > 24 ? "long" : "" }, text);
  const head = header.length ? [element("tr", {}, ...header.map((text) => element("th", {}, text)))] : [];
  const body = rows.map((row) => element("tr", {}, ...row.map(cell)));
  return element("table", {}, element("thead", {}, ...head), element("tbody", {}, ...body));
}
