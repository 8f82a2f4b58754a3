const formatNumber = (n) => n.toLocaleString("en-US");
const formatCount = (n, noun) => `${formatNumber(n)} ${noun}${n === 1 ? "" : "s"}`;
const joinParts = (...parts) => parts.filter(Boolean).join(" · ");
const formatTimestamp = (ms) => new Date(ms).toJSON()?.replace("T", " ").replace(/\..*/, " UTC");
const getById = (id) => document.getElementById(id);

// Create an element from a `selector` such as "div.body". All content enters the page through this
// function, which inserts strings as text nodes and never as markup.
function createElement(selector, properties, ...children) {
  const [name, ...classes] = selector.split(".");
  const element = document.createElement(name);
  const { kind, ...otherProperties } = properties;
  if (kind) element.dataset.kind = kind;
  element.classList.add(...classes);
  element.append(...children.flat(Infinity).filter(Boolean));
  return Object.assign(element, otherProperties);
}

const renderTag = (kind, text = kind) => createElement("span.tag", { kind }, text);
const renderRemark = (text) => createElement("p.remark", {}, text);
const renderBlock = (name, text) =>
  createElement("div.block", {}, createElement("h4", {}, name), createElement("pre", {}, text));

// Return the parts of `name`, with a line break opportunity after each separator. Without them, a
// narrow column breaks an identifier in the middle of a word.
const renderName = (name) =>
  name
    .split(/(?<=[_/.:])(?=[^\s_/.:\d])/)
    .flatMap((part, index) => (index ? [document.createElement("wbr"), part] : part));

function addLineBreakOpportunities(selector) {
  for (const element of document.querySelectorAll(selector)) {
    if (!element.children.length) element.replaceChildren(...renderName(element.textContent));
  }
}

// Show `text` at the bottom of the window while `source` has a problem; "" clears it.
function setAlert(source, text) {
  getById("alerts").querySelector(`[data-source=${source}]`)?.remove();
  if (!text) return;
  const button = createElement("button.plain", { onclick: () => setAlert(source, "") }, "Dismiss");
  const alert = createElement("p", {}, createElement("span", {}, text), button);
  alert.dataset.source = source;
  getById("alerts").append(alert);
}

// Return a function that renders one page of a list into `container`, so rendering cost does not
// depend on the list length. The buttons persist across pages and are never disabled, so they keep
// the focus.
function createPager(container, pageSize, noun, goToPage) {
  let page, pageCount;
  const createPageButton = (label, step) =>
    createElement(
      "button.plain",
      {
        onclick: () => {
          if (page + step < 1 || page + step > pageCount) return;
          goToPage(page + step);
          const { top } = container.getBoundingClientRect();
          if (top < parseFloat(getComputedStyle(document.documentElement).scrollPaddingTop)) {
            container.scrollIntoView();
          }
        },
      },
      label,
    );
  const statusLabel = createElement("small", { role: "status" });
  const previous = createPageButton("Previous", -1);
  const next = createPageButton("Next", 1);
  container.after(createElement("div.pager", {}, statusLabel, previous, next));
  return (items, requestedPage, renderItems) => {
    pageCount = Math.max(1, Math.ceil(items.length / pageSize));
    page = Math.max(1, Math.min(parseInt(requestedPage, 10) || 1, pageCount));
    const start = (page - 1) * pageSize;
    const pageItems = items.slice(start, start + pageSize);
    container.replaceChildren(...renderItems(pageItems));
    const range =
      pageCount > 1
        ? `${formatNumber(start + 1)} to ${formatNumber(start + pageItems.length)} of `
        : "";
    statusLabel.textContent = items.length
      ? range + formatCount(items.length, noun)
      : `No ${noun} matches.`;
    previous.hidden = next.hidden = pageCount === 1;
    previous.ariaDisabled = page === 1;
    next.ariaDisabled = page === pageCount;
  };
}

// Collapse long tables and lists to `maxCount` rows. Without JavaScript, all rows stay visible.
function collapseLongLists(maxCount = 12) {
  for (const list of document.querySelectorAll("tbody, .notes ul")) {
    const rows = [...list.children];
    if (rows.length <= maxCount + 2) continue;
    const setCollapsed = (isCollapsed) => {
      rows.slice(maxCount).forEach((row) => row.classList.toggle("folded", isCollapsed));
      button.textContent = isCollapsed
        ? `Show all ${formatNumber(rows.length)}`
        : `Show the first ${maxCount}`;
      button.ariaExpanded = !isCollapsed;
    };
    const button = createElement("button.plain.more", {
      onclick: () => {
        setCollapsed(button.ariaExpanded === "true");
        if (button.ariaExpanded === "false") button.scrollIntoView({ block: "nearest" });
      },
    });
    (list.closest(".scroll") ?? list).after(button);
    setCollapsed(true);
  }
}
