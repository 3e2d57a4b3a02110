// Filtering the findings, and showing a few of each rule at first.

const FIRST_SHOWN = 6;
const MORE_SHOWN = 60;
const MOST_TALLIED = 8;
const FACETS = ["severity", "rule", "split", "class", "mark"];
const CONTROLS = [...FACETS, "text"];

const form = document.getElementById("filters");
const groups = all("#findings .group").map(readGroup);
const findings = groups.flatMap((group) => group.findings);

function readGroup(element) {
  const { severity, rule, count } = element.dataset;
  const headline = element.querySelector("h3").textContent;
  const link = document.querySelector(`.overview a[href="#${element.id}"]`);
  const group = { element, link, count: Number(count), limit: FIRST_SHOWN, matches: [] };
  group.more = element.querySelector(".more");
  group.startsWithCount = headline.startsWith(`${spelled(group.count)} `);
  group.tallies = all("[data-tally]", element).map((tally) => ({ tally, whole: [...tally.childNodes] }));
  const shared = [severity, rule, headline.replace(/^[\d,]+ /, "")];
  group.findings = all(".card", element).map((card) => ({
    card,
    group,
    severity: [severity],
    rule: [rule],
    split: textsOf(card, "[data-facet=split]"),
    class: textsOf(card, "[data-facet=class]"),
    mark: [],
    text: [...shared, ...textsOf(card, ".message, .place, [data-facet], figcaption span")].join("\n").toLowerCase(),
  }));
  return group;
}

function offerChoices(facet) {
  const found = new Set(findings.flatMap((finding) => finding[facet]));
  const values = facet === "mark" ? ["unmarked", "apply", "keep"] : [...found];
  if (facet === "class") values.sort(byName);
  form.elements[facet].append(...values.map((value) => new Option(value, value)));
  form.elements[facet].disabled = values.length === 0;
}

/** A folded card is still printed, and one that the filters hide is not. */
function showCards(group) {
  const matching = new Set(group.matches);
  for (const finding of group.findings) finding.card.hidden = !matching.has(finding);
  group.matches.forEach(({ card }, at) => card.classList.toggle("folded", at >= group.limit));
  const rest = group.matches.length - group.limit;
  group.more.hidden = rest <= 0;
  group.more.textContent = rest > MORE_SHOWN ? `Show ${MORE_SHOWN} more of ${spelled(rest)}` : `Show ${rest} more`;
}

function tallyOf(matches, facet) {
  const counts = new Map();
  for (const name of matches.flatMap((finding) => finding[facet])) counts.set(name, (counts.get(name) ?? 0) + 1);
  const parts = [...counts].sort((a, b) => b[1] - a[1]).map(([name, count]) => `${name}\u00a0${spelled(count)}`);
  const rest = parts.length - MOST_TALLIED;
  return parts.slice(0, MOST_TALLIED).join(", ") + (rest > 0 ? ` and ${spelled(rest)} more` : "");
}

/** The filters cannot see the findings that are not listed, so with those a count is only a floor. */
function showCounts(group, isFiltered) {
  const floor = group.findings.length < group.count ? "At least " : "";
  const share = `${floor}${spelled(group.matches.length)} of ${group.startsWithCount ? "" : `${spelled(group.count)}: `}`;
  for (const heading of [group.element, group.link]) {
    heading.querySelector(".matching").textContent = isFiltered ? share : "";
  }
  for (const { tally, whole } of group.tallies) {
    tally.replaceChildren(...(isFiltered ? [tallyOf(group.matches, tally.dataset.tally)] : whole));
  }
}

function applyFilters() {
  const set = CONTROLS.map((name) => [name, form.elements[name].value]).filter(([, value]) => value.trim());
  const chosen = set.filter(([name]) => name !== "text");
  const words = form.elements.text.value.toLowerCase().split(/\s+/);
  const isFiltered = set.length > 0;
  for (const group of groups) {
    group.matches = group.findings.filter(
      (finding) =>
        words.every((word) => finding.text.includes(word)) &&
        chosen.every(([facet, value]) => finding[facet].includes(value)),
    );
    group.element.hidden = isFiltered && group.matches.length === 0;
    showCards(group);
    showCounts(group, isFiltered);
  }
  const count = groups.reduce((sum, group) => sum + group.matches.length, 0);
  const unlisted = groups.reduce((sum, group) => sum + group.count, 0) - findings.length;
  const noun = findings.length === 1 ? "finding" : "findings";
  form.querySelector("output").textContent =
    `${isFiltered ? `${spelled(count)} of ` : ""}${spelled(findings.length)} ${noun}` +
    (unlisted ? `, and ${spelled(unlisted)} not listed` : "");
  form.querySelector(".in-print").textContent = set.map(([name, value]) => `${name}: ${value}`).join(" · ");
}

/** In the tab's history, so that Back and a reload bring the same view. */
function rememberView() {
  const values = CONTROLS.map((name) => form.elements[name].value);
  history.replaceState({ values, limits: Object.fromEntries(groups.map((each) => [each.element.id, each.limit])) }, "");
}

function restoreView() {
  CONTROLS.forEach((name, at) => (form.elements[name].value = history.state?.values?.[at] ?? ""));
  // The file may have been written again since, with other choices.
  for (const facet of FACETS) if (form.elements[facet].selectedIndex < 0) form.elements[facet].value = "";
  for (const group of groups) group.limit = history.state?.limits?.[group.element.id] ?? FIRST_SHOWN;
  applyFilters();
}

/** A reader who was among the findings starts again at the first, wherever the page's new height would leave them. */
function changeFilters() {
  const start = document.getElementById("first-finding"); // the form itself sticks to the top of the window
  const wasInside = start.getBoundingClientRect().top < 0;
  for (const group of groups) group.limit = FIRST_SHOWN;
  applyFilters();
  rememberView();
  if (wasInside) scrollTo(0, scrollY + start.getBoundingClientRect().top);
}

function clearFilters() {
  for (const name of CONTROLS) form.elements[name].value = "";
  changeFilters();
}

function unfold(finding) {
  const { group } = finding;
  if (!finding.card.classList.contains("folded")) return;
  group.limit = group.matches.indexOf(finding) + MORE_SHOWN;
  showCards(group);
  rememberView();
}

function focusOn({ card }, options) {
  card.tabIndex = -1;
  card.focus(options);
}

function offerFilters() {
  for (const group of groups) {
    group.more.addEventListener("click", () => {
      const firstNew = group.matches[group.limit];
      unfold(firstNew);
      // The button moves down or goes, and a keyboard should go on from where the new cards start.
      focusOn(firstNew, { preventScroll: true });
    });
    // A link must not lead to a rule that the filters hide.
    group.link.addEventListener("click", () => group.element.hidden && clearFilters());
  }
  form.addEventListener("input", changeFilters);
  form.addEventListener("reset", clearFilters);
  form.addEventListener("submit", (event) => event.preventDefault());
  // A list that kept the focus after a click would take the keys for review as the first letters of its choices.
  let wasClicked = false;
  for (const type of ["pointerdown", "keydown"]) form.addEventListener(type, () => (wasClicked = type !== "keydown"));
  form.addEventListener("change", ({ target }) => wasClicked && target.matches("select") && target.blur());
  addEventListener("hashchange", rememberView);
  FACETS.forEach(offerChoices);
  restoreView();
  form.hidden = false;
}
