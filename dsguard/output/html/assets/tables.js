// Sorting the tables of classes.

/** "<0.1%" and ">99.9%" go beside their bounds, and "-", which is not measured, below every number. */
function amountIn(cell) {
  const text = cell.textContent;
  return text === "-" ? -1 : Number(text.replace(/[^\d.]/g, "")) + ({ "<": -0.01, ">": 0.01 }[text[0]] ?? 0);
}

function offerSorting(table) {
  const headings = all("thead th", table);
  const commonestFirst = all("tbody tr", table);
  headings.forEach((heading, column) => {
    const button = Object.assign(document.createElement("button"), { type: "button" });
    button.append(...heading.childNodes);
    heading.append(button);
    const [usual, reverse] = column ? ["descending", "ascending"] : ["ascending", "descending"];
    const compare = column
      ? (a, b) => amountIn(b.cells[column]) - amountIn(a.cells[column])
      : (a, b) => byName(...[a, b].map((row) => row.querySelector("bdi").textContent));
    button.addEventListener("click", () => {
      const order = heading.getAttribute("aria-sort") === usual ? reverse : usual;
      for (const each of headings) each.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", order);
      const rows = [...commonestFirst].sort(compare);
      table.tBodies[0].append(...(order === usual ? rows : rows.reverse()));
    });
  });
}
