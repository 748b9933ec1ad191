// Prepare the page's tables for the screen. A long table shows only its first rows until the reader asks for the rest.
// The style sheet prints all the rows in any case.
const FIRST_ROWS = 24;
const MAX_ROWS_SHOWN_WHOLE = 1.5 * FIRST_ROWS; // Hiding just a few rows is not worth a click.

function prepareTables(container) {
  for (const table of container.querySelectorAll("table")) {
    const rows = [...table.tBodies[0].rows];
    copyHeadingsToCells(table.tHead.rows[0].cells, rows);
    if (rows.length > MAX_ROWS_SHOWN_WHOLE) hideLaterRows(table, rows);
  }
  for (const button of container.querySelectorAll("button[data-file]")) {
    button.onclick = () => saveTableFile(button.dataset.file);
  }
}

// On a phone, the style sheet shows each row of a wide table as a card, with this heading over each cell.
function copyHeadingsToCells(headings, rows) {
  for (const row of rows) {
    for (const cell of row.cells) cell.dataset.heading = headings[cell.cellIndex].textContent;
  }
}

// Hide all but the first rows, and add a button that shows them again.
function hideLaterRows(table, rows) {
  for (const row of rows.slice(FIRST_ROWS)) row.hidden = true;
  const button = createElement("button", { className: "more" }, `Show all ${rows.length} rows`);
  button.onclick = () => {
    for (const row of rows) row.hidden = false;
    button.remove();
  };
  table.after(button);
}
