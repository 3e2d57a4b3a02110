// The page shows every listed finding without a script. These files are joined into one, which start.js ends.
"use strict";

const all = (selector, parent = document) => Array.from(parent.querySelectorAll(selector));
const textsOf = (parent, selector) => all(selector, parent).map((each) => each.textContent);
const spelled = (count) => count.toLocaleString("en");
const byName = new Intl.Collator("en", { numeric: true }).compare;
