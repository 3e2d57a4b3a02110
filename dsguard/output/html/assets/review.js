// Going from card to card, marking each apply or keep, and saving the marks as a decisions file.

const UNMARKED = "unmarked";
const REFUSED = "This browser does not let the page store its marks, so they go when it is closed or reloaded. Save them.";
const OTHER_REPAIR = "The given decisions ask for another repair here, which is saved again unless you mark this one.";

const review = document.getElementById("review");
const bar = document.getElementById("marks");
const markable = findings.filter(({ card }) => card.dataset.key);
const undoable = [];
/** The decisions that the run was given. */
const given = JSON.parse(review?.dataset.given ?? "[]");
let current = null;
let isRefused = false;

const markOf = (finding) => finding.mark[0];
const canTake = (finding, mark) => Boolean(finding.card.querySelector(`[data-mark=${mark}]`));
const storageKey = ({ card }) => `dsguard ${review.dataset.key} ${card.dataset.key}`;
const givenFor = ({ card }) => given[card.dataset.given];
const suggested = ({ suggestion }) => JSON.stringify([suggestion?.class, suggestion?.bbox]);

function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    isRefused = true;
    return null;
  }
}

function advise(text) {
  bar.querySelector(".advice").textContent = [isRefused ? REFUSED : "", text].join(" ").trim();
}

function showMark(finding, mark) {
  finding.mark = [canTake(finding, mark) ? mark : UNMARKED];
  finding.card.dataset.marked = markOf(finding);
  for (const button of all("[data-mark]", finding.card)) {
    button.setAttribute("aria-pressed", button.dataset.mark === markOf(finding));
  }
}

function showProgress() {
  const count = (mark) => spelled(markable.filter((finding) => markOf(finding) === mark).length);
  bar.querySelector("output").textContent = `${count("apply")} to apply · ${count("keep")} to keep · ${count(UNMARKED)} unmarked`;
  bar.querySelector("[name=undo]").disabled = undoable.length === 0;
  bar.querySelector("[name=save]").disabled = decisions().length === 0;
  advise("");
}

function setMark(finding, mark) {
  showMark(finding, mark);
  withStorage((storage) => storage.setItem(storageKey(finding), mark));
  showProgress();
  applyFilters();
}

function decide(finding, mark) {
  if (markOf(finding) !== mark) undoable.push([finding, markOf(finding)]);
  setMark(finding, mark);
}

function undo() {
  if (undoable.length === 0) return;
  const [finding, mark] = undoable.pop();
  setMark(finding, mark);
  if (finding.card.hidden) advise("A mark was undone, on a finding that the filters hide.");
  else goTo(finding);
}

function loadMarks() {
  for (const finding of markable) {
    showMark(finding, withStorage((storage) => storage.getItem(storageKey(finding))) ?? finding.givenMark ?? UNMARKED);
  }
  showProgress();
}

/** A given decision becomes its card's mark, unless the card shows another suggestion than the one decided on. */
function readGiven() {
  for (const finding of markable) {
    finding.fields = JSON.parse(finding.card.dataset.finding);
    const decision = givenFor(finding);
    if (decision?.decision !== "apply") continue;
    if (suggested(decision) === suggested(finding.fields) && canTake(finding, "apply")) {
      finding.givenMark = "apply";
    } else {
      const note = Object.assign(document.createElement("p"), { className: "notes", textContent: OTHER_REPAIR });
      finding.card.querySelector(".choices").before(note);
    }
  }
}

function decisions() {
  const marked = markable.filter((finding) => markOf(finding) !== UNMARKED);
  const own = marked.map((finding) => ({ ...finding.fields, decision: markOf(finding) }));
  const replaced = new Set([...marked, ...markable.filter((finding) => finding.givenMark)].map(givenFor));
  return [...given.filter((each) => !replaced.has(each)), ...own];
}

function save({ target }) {
  const text = JSON.stringify({ schema_version: 1, decisions: decisions() }, null, 2);
  const href = URL.createObjectURL(new Blob([text, "\n"], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href, download: target.value }).click();
  advise("Put the file beside the dataset, and run this with any options that say how to read and check it: ");
  bar.querySelector(".advice").append(" ", review.querySelector(".command").cloneNode(true));
}

function setCurrent(finding) {
  current?.card.classList.remove("current");
  current = finding;
  current.card.classList.add("current");
}

function goTo(finding) {
  unfold(finding);
  setCurrent(finding);
  finding.card.scrollIntoView({ block: "nearest" });
  if (dialog.open) enlarge(finding.card);
  else focusOn(finding, { preventScroll: true });
}

function isInSight({ card }) {
  const { top, bottom, height } = card.getBoundingClientRect();
  return height > 0 && bottom > Math.max(0, form.getBoundingClientRect().bottom) && top < innerHeight;
}

/** The next or the previous finding that the filters show. At either end it is the current one, if they show that. */
function neighbour(direction) {
  const inOrder = direction > 0 ? findings : [...findings].reverse();
  const at = inOrder.indexOf(current);
  return [...inOrder.slice(at + 1), ...inOrder.slice(0, at + 1).reverse()].find(({ card }) => !card.hidden);
}

function step(direction) {
  const next = neighbour(direction);
  if (next) goTo(next);
  else dialog.close();
}

function markCurrent(mark) {
  if (!canTake(current, mark)) return advise(`This finding cannot be marked ${mark}.`);
  decide(current, mark);
  step(1);
}

/** No key marks a card that the reader cannot see: the first press picks one that they can. */
function onKey(event) {
  const isTyping = event.target.matches("input[type=search], select");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  if (dialog.open && dialog.querySelector("[data-step]").hidden) return;
  const key = event.key.toLowerCase();
  const direction = { n: 1, p: -1 }[key];
  const mark = review && { a: "apply", k: "keep" }[key];
  if (key === "enter" && event.target === current?.card) enlarge(current.card);
  else if (key === "u" && review) undo();
  else if (!direction && (!mark || event.repeat)) return;
  else if (!dialog.open && !(current && isInSight(current))) pickFirstInSight();
  else if (direction) step(direction);
  else markCurrent(mark);
  event.preventDefault();
}

function pickFirstInSight() {
  const first = findings.find(isInSight) ?? neighbour(1);
  if (first) goTo(first);
}

function onChoice(finding, { target }) {
  const { mark } = target.dataset;
  if (!mark) return;
  decide(finding, markOf(finding) === mark ? UNMARKED : mark);
  if (finding.card.hidden) step(1);
  else if (dialog.open) enlarge(finding.card);
}

function offerSteps() {
  for (const finding of findings) {
    for (const type of ["focusin", "click"]) finding.card.addEventListener(type, () => setCurrent(finding), true);
  }
  for (const button of all("[data-step]", dialog)) button.addEventListener("click", () => step(Number(button.dataset.step)));
  dialog.addEventListener("close", () => {
    if (current && !dialog.querySelector("[data-step]").hidden && !current.card.contains(document.activeElement)) {
      goTo(current);
    }
  });
  document.addEventListener("keydown", onKey);
}

function offerMarks() {
  for (const finding of markable) {
    const choices = review.querySelector("template").content.firstElementChild.cloneNode(true);
    const repair = finding.card.querySelector(".repair");
    if (repair) choices.append(repair);
    else choices.querySelector("[data-mark=apply]").remove();
    finding.card.querySelector(".words").append(choices);
    choices.addEventListener("click", (event) => onChoice(finding, event));
  }
  dialog.addEventListener("click", (event) => onChoice(current, event));
  bar.querySelector("[name=undo]").addEventListener("click", undo);
  bar.querySelector("[name=save]").addEventListener("click", save);
  // Another tab with the same page must not save older marks than this one's.
  addEventListener("storage", () => {
    loadMarks();
    applyFilters();
  });
  // Some browsers let a page read what it may not write.
  withStorage((storage) => {
    storage.setItem("dsguard", "");
    storage.removeItem("dsguard");
  });
  readGiven();
  loadMarks();
  review.hidden = bar.hidden = markable.length === 0;
}
