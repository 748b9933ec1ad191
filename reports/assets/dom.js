// The page's data, and helpers that make elements. reports/page.py joins all the scripts in this folder into one, so
// each can use what the others define. Text is always added as text nodes, so a user's text is never read as markup.

// Written by `_ChartData` in reports/page.py: {blocks, specs, datasets, points, widths, tableFiles}.
const report = JSON.parse(document.getElementById("report-data").textContent);
const LONG_TEXT = 24; // A cell with more characters than this may wrap.

// Make an element with these properties. Each child is an element or a text.
function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Make a table of texts. With no headings, it has no header row.
function createTable(headings, rows) {
  const head = createElement("thead");
  if (headings.length) {
    head.append(createElement("tr", {}, ...headings.map((text) => createElement("th", {}, text))));
  }
  const body = createElement("tbody");
  for (const row of rows) {
    const cells = row.map((text) => createElement("td", { dir: "auto", className: text.length > LONG_TEXT ? "long" : "" }, text));
    body.append(createElement("tr", {}, ...cells));
  }
  return createElement("table", {}, head, body);
}

// Return the bytes that a text in base64 stands for.
function decodeBase64(text) {
  return Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
}

// Return the distinct values of an array, in the order in which they first occur.
function distinct(values) {
  return [...new Set(values)];
}
