// Connects the mouse, the controls and the browser's history to the view, and starts the page.
const SWITCHES = ["invert", "all", "fold", "hide", "before"];
const MENUS = ["thread", "state"];

let lastStep = Promise.resolve();
let unfinishedSteps = 0;

// Runs a step and shows its result. Steps wait for each other, since one may have to unpack a tree first.
function enqueue(step) {
  unfinishedSteps++;
  svg.setAttribute("aria-busy", "true");
  lastStep = lastStep.then(step).catch(reportError).then(finishStep);
}

function finishStep() {
  unfinishedSteps--;
  // The controls are ahead of the view while steps remain, and must not be set back.
  if (unfinishedSteps > 0) return;
  svg.setAttribute("aria-busy", "false");
  showControls();
  showDetails();
  draw();
}

// Runs a step that the reader has taken, and keeps the resulting view in the address.
function perform(step, series) {
  enqueue(async () => {
    await step();
    saveInAddress(view, series);
  });
}

function stepThroughMatches(step) {
  perform(() => goToMatch(step), "matches");
}

function openAddress() {
  const next = viewInAddress();
  enqueue(() => openView(next));
}

function showControls() {
  for (const id of SWITCHES) byId(id).checked = view[id];
  for (const id of [...MENUS, "search"]) {
    if (byId(id).value !== view[id]) byId(id).value = view[id];
  }
  setText("matched", describeMatches());
}

// Fills the menus, and hides the controls that would have no effect on this graph.
function setUpControls() {
  for (const [value, name] of data.threads.entries()) addElement(byId("thread"), "option", { value }, name);
  for (const state of data.states) addElement(byId("state"), "option", { value: state }, `Only ${state}`);
  byId("state").hidden = data.states.length < 2;
  byId("all").parentNode.hidden = data.trees.length < 2;
  byId("fold").parentNode.hidden = !labels.some((label) => label.isLibrary);
  byId("hide").parentNode.hidden = !data.hasServices;
  byId("before").parentNode.hidden = !isComparison;
}

function listenToFrames() {
  const boxUnder = (event) => boxOfElement.get(event.target.closest(".frame"));
  svg.addEventListener("click", (event) => {
    const box = boxUnder(event);
    if (!box || unfinishedSteps > 0) return;
    leaveControl();
    perform(() => zoomTo(box));
  });
  svg.addEventListener("mousemove", (event) => {
    // With a button held the reader is selecting text, which must stay even if the mouse strays over a frame.
    if (event.buttons === 0) showDetails(boxUnder(event));
  });
}

function listenToMenu(id) {
  const menu = byId(id);
  // After a choice with the mouse, the arrow keys belong to the graph again.
  let isUsedByMouse = false;
  menu.addEventListener("pointerdown", () => (isUsedByMouse = true));
  menu.addEventListener("blur", () => (isUsedByMouse = false));
  menu.addEventListener("change", () => {
    const changes = { [id]: menu.value };
    if (isUsedByMouse) menu.blur();
    perform(() => changeView(changes));
  });
}

function listenToControls() {
  for (const id of SWITCHES) {
    byId(id).addEventListener("change", (event) => {
      const changes = { [id]: event.target.checked };
      perform(() => changeView(changes));
    });
  }
  for (const id of MENUS) listenToMenu(id);
  byId("search").addEventListener("input", (event) => {
    const query = event.target.value;
    perform(() => changeSearch(query), "typing");
  });
  byId("next").addEventListener("click", () => stepThroughMatches(1));
  byId("previous").addEventListener("click", () => stepThroughMatches(-1));
  byId("reset").addEventListener("click", () => {
    // A button that kept the focus would take the next Enter.
    leaveControl();
    perform(resetZoom);
  });
}

async function start() {
  setUpControls();
  // Until the first tree has been unpacked, the still picture stays.
  await treeOf(FIRST_VIEW);
  svg.removeAttribute("viewBox");
  svg.setAttribute("width", "100%");
  byId("still-header").remove();
  byId("panels").removeAttribute("display");
  placePanels();
  // The browser's own idea of the position is of a page that had another height.
  history.scrollRestoration = "manual";
  await openView(viewInAddress());

  listenToFrames();
  listenToControls();
  addEventListener("keydown", onKey);
  addEventListener("popstate", openAddress);
  addEventListener("resize", draw);
  addEventListener("scroll", draw);
}

enqueue(start);
