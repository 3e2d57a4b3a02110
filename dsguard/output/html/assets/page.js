// Filters, paging and enlarging. The page shows every listed finding without this.
"use strict";

const FIRST_SHOWN = 6;
const MORE_SHOWN = 60;
const FACETS = ["severity", "rule", "split", "class"];

const form = document.getElementById("filters");
const tally = form.querySelector("output");
const dialog = document.getElementById("enlarged");

const spelled = (count) => count.toLocaleString("en");
const textsOf = (parent, selector) => Array.from(parent.querySelectorAll(selector), (each) => each.textContent);

const groups = Array.from(document.querySelectorAll(".group"), (element) => ({
  element,
  more: element.querySelector(".more"),
  limit: FIRST_SHOWN,
  matches: [],
  findings: Array.from(element.querySelectorAll(".card"), (card) => ({
    card,
    severity: [element.dataset.severity],
    rule: [element.dataset.rule],
    split: textsOf(card, "[data-facet=split]"),
    class: textsOf(card, "[data-facet=class]"),
    text: textsOf(card, ".message, .place, figcaption").join("\n").toLowerCase(),
  })),
}));
const findings = groups.flatMap((group) => group.findings);

function offerChoices(facet) {
  const values = [...new Set(findings.flatMap((finding) => finding[facet]))];
  if (facet === "class") values.sort(new Intl.Collator("en", { numeric: true }).compare);
  form.elements[facet].append(...values.map((value) => new Option(value, value)));
  form.elements[facet].disabled = values.length === 0;
}

function show(group) {
  const shown = new Set(group.matches.slice(0, group.limit));
  for (const finding of group.findings) finding.card.hidden = !shown.has(finding);
  const rest = group.matches.length - shown.size;
  group.more.hidden = rest === 0;
  group.more.textContent = rest > MORE_SHOWN ? `Show ${MORE_SHOWN} more of ${spelled(rest)}` : `Show ${rest} more`;
}

function filter() {
  const chosen = FACETS.map((facet) => [facet, form.elements[facet].value]).filter(([, value]) => value);
  const text = form.elements.text.value.trim().toLowerCase();
  const isFiltered = chosen.length > 0 || text !== "";
  let count = 0;
  for (const group of groups) {
    group.matches = group.findings.filter(
      (finding) => finding.text.includes(text) && chosen.every(([facet, value]) => finding[facet].includes(value)),
    );
    group.element.hidden = isFiltered && group.matches.length === 0;
    group.limit = FIRST_SHOWN;
    count += group.matches.length;
    show(group);
  }
  const unlisted = Number(tally.dataset.unlisted);
  const noun = findings.length === 1 ? "finding" : "findings";
  tally.textContent =
    `${isFiltered ? `${spelled(count)} of ` : ""}${spelled(findings.length)} ${noun}` +
    (unlisted ? `, and ${spelled(unlisted)} not listed` : "");
}

function clearFilters() {
  for (const name of [...FACETS, "text"]) form.elements[name].value = "";
  filter();
}

function showMore(group) {
  const firstNew = group.matches[group.limit].card;
  group.limit += MORE_SHOWN;
  show(group);
  // The button moves down or goes, and a keyboard should go on from where the new cards start.
  firstNew.tabIndex = -1;
  firstNew.focus({ preventScroll: true });
}

function enlarge(figures) {
  const ratios = Array.from(figures.children, (figure) => Number(figure.style.getPropertyValue("--ratio")));
  const copy = figures.cloneNode(true);
  for (const name of ["role", "tabindex", "aria-label"]) copy.removeAttribute(name);
  const words = Array.from(figures.parentElement.querySelectorAll(".words"), (each) => each.cloneNode(true));
  dialog.style.setProperty("--row-ratio", ratios.reduce((sum, ratio) => sum + ratio));
  dialog.lastElementChild.replaceChildren(copy, ...words);
  dialog.showModal();
}

for (const figures of document.querySelectorAll(".figures")) {
  figures.tabIndex = 0;
  figures.setAttribute("role", "button");
  figures.setAttribute("aria-label", `Enlarge ${figures.querySelector("figcaption").textContent}`);
  figures.addEventListener("click", () => enlarge(figures));
  figures.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    enlarge(figures);
  });
}
dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());

for (const group of groups) group.more.addEventListener("click", () => showMore(group));
// A link must not lead to a rule that the filters hide.
for (const link of document.querySelectorAll(".overview a")) {
  link.addEventListener("click", () => document.querySelector(link.hash).hidden && clearFilters());
}

form.addEventListener("input", () => {
  filter();
  const section = form.parentElement;
  if (section.getBoundingClientRect().top < 0) section.scrollIntoView();
});
form.addEventListener("reset", clearFilters);
form.addEventListener("submit", (event) => event.preventDefault());
FACETS.forEach(offerChoices);
filter();
form.hidden = false;
