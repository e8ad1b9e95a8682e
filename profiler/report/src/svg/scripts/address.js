// Keeps the view in the fragment of the address, as in `#invert=1&search=parse&zoom=4.17&graph=5f3a9c01`.

// A view has a field for each control, under the control's id, and two for the zoom.
const FIRST_VIEW = {
  invert: data.isInverted,
  all: data.hasAllFramesFirst,
  fold: false,
  hide: false,
  before: false,
  // In both menus, the empty value means all.
  thread: "",
  state: "",
  search: "",
  // These are the indices of the labels that lead to the zoomed box, joined by dots.
  zoom: "",
  // If this is set, the inverted graph starts at the first function of the zoom, with its callees' time included.
  callers: false,
};

function addressOf(view) {
  const fields = new URLSearchParams();
  for (const [name, value] of Object.entries(view)) {
    if (value !== FIRST_VIEW[name]) fields.set(name, typeof value === "boolean" ? Number(value) : value);
  }
  // The graph's id comes last, so that an address which has been cut short has lost it.
  if (fields.toString() !== "") fields.set("graph", data.id);
  const address = new URL(location.href);
  address.hash = fields.toString();
  return address.href;
}

// Tells whether the reader could have given a field this value. Only the graph can tell whether a zoom exists.
function isPossible(name, text) {
  if (!Object.hasOwn(FIRST_VIEW, name)) return false;
  if (name === "zoom") return /^\d[\d.]*$/.test(text);
  const control = byId(name);
  if (control?.closest("[hidden]")) return false;
  if (typeof FIRST_VIEW[name] === "boolean") return text === "0" || text === "1";
  return name === "search" || [...control.options].some((option) => option.value === text);
}

// An address that is damaged, or that is of another graph, gives the first view.
function viewInAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  if (fields.get("graph") !== data.id) return FIRST_VIEW;
  fields.delete("graph");
  const view = { ...FIRST_VIEW };
  for (const [name, text] of fields) {
    if (!isPossible(name, text)) return FIRST_VIEW;
    view[name] = typeof FIRST_VIEW[name] === "boolean" ? text === "1" : text;
  }
  if (view.callers && (!view.invert || view.zoom === "")) return FIRST_VIEW;
  return view;
}

// Adds an entry to the history. Steps in a row that name the same `series` share one entry, so that Back does not go
// through a search letter by letter.
function saveInAddress(view, series) {
  const address = addressOf(view);
  if (address === location.href) return;
  try {
    if (series && history.state === series) {
      history.replaceState(series, "", address);
    } else {
      history.pushState(series, "", address);
    }
  } catch (error) {
    // Browsers refuse this in a sandbox, or if it comes too often. The graph works without its address.
    console.warn(error);
  }
}
