// A card's pictures in a dialog, with its words and the part of the key that they need.

const dialog = document.getElementById("enlarged");
const stage = dialog.querySelector(".stage");

/** `owner` holds the figures and the words. The copy is always larger than they are, even if it must then scroll. */
function enlarge(owner) {
  const figures = owner.querySelector(".figures");
  const copyOf = (element) => element.cloneNode(true);
  stage.replaceChildren(...(figures ? [copyOf(figures)] : []));
  if (figures) {
    for (const name of ["role", "tabindex", "aria-label"]) stage.firstChild.removeAttribute(name);
    const ratios = all("figure", figures).map((figure) => Number(figure.style.getPropertyValue("--ratio")));
    stage.style.setProperty("--row-ratio", ratios.reduce((sum, ratio) => sum + ratio));
    stage.style.setProperty("--card-height", `${Math.max(...all(".canvas", figures).map((each) => each.clientHeight))}px`);
  }
  const keys = all(".key").filter((key) => !dialog.contains(key)).map(copyOf);
  for (const item of keys.flatMap((key) => all("li", key))) item.hidden = !stage.querySelector(`.${item.dataset.kind}`);
  dialog.querySelector("footer").replaceChildren(...all(".words", owner).map(copyOf), ...keys);
  for (const button of all("[data-step]", dialog)) button.hidden = !owner.matches("#findings .card");
  if (!dialog.open) dialog.showModal();
  const subject = all("path.offender, path.suggested", stage).pop() ?? stage.querySelector("path.casing") ?? stage.firstChild;
  subject?.scrollIntoView({ block: "nearest", inline: "center" });
}

function offerEnlarging() {
  for (const figures of all(".figures")) {
    figures.tabIndex = 0;
    figures.setAttribute("role", "button");
    figures.setAttribute("aria-label", `Enlarge ${textsOf(figures, "figcaption span")[0]}`);
    figures.addEventListener("click", () => enlarge(figures.parentElement));
    figures.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      enlarge(figures.parentElement);
    });
  }
  dialog.addEventListener("click", ({ target }) => (target === dialog || target.name === "close") && dialog.close());
  dialog.addEventListener("change", ({ target }) => stage.classList.toggle("bare", !target.checked));
}

function offerPlacesOfCrops() {
  for (const sheet of all(".sheet")) {
    sheet.addEventListener("click", ({ target }) => {
      if (!target.matches("img")) return;
      for (const crop of all("img", sheet)) crop.classList.toggle("current", crop === target);
      sheet.querySelector(".place").textContent = target.title;
    });
  }
}
