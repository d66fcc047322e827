// The view, which the URL's fragment stores, and the controls that change it.

const MAX_TABLE_ROWS = 1000;
const getElement = (id) => document.getElementById(id);
const getMeasureKey = (block) => JSON.stringify(MEASURE_KEYS.map((key) => block[key]));

/** Return the block that matches `requested` best. An earlier key outweighs all later ones. */
function findBlock(requested) {
  return BLOCK_KEYS.reduce((blocks, key) => {
    const candidates = [requested[key], data.defaultSeries[key]].map((label) => blocks.filter((x) => x[key] === label));
    return candidates.find((matches) => matches.length) ?? blocks;
  }, data.blocks)[0];
}

/** Return the view in the URL. A missing or invalid parameter gets its default. */
function readView() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const requested = parameters.has("location") ? parameters.getAll("location") : [data.defaultSeries.location];
  const known = [...new Set(requested)].filter((label) => data.locations.some((x) => x.label === label));
  const year = Number(parameters.get("year"));
  return {
    block: findBlock(Object.fromEntries(parameters)),
    locations: known.slice(0, data.palette.length),
    year: years.includes(year) ? year : data.defaultYear,
    sort: parameters.get("sort") === "growth" ? "growth" : "level",
    order: parameters.get("order") === "ascending" ? "ascending" : "descending",
  };
}

function updateView(changes) {
  const { block, locations, ...options } = { ...readView(), ...changes };
  const labels = BLOCK_KEYS.map((key) => [key, block[key]]);
  const selection = (locations.length ? locations : [""]).map((label) => ["location", label]);
  history.pushState(null, "", `#${new URLSearchParams([...labels, ...selection, ...Object.entries(options)])}`);
  renderView();
}

function toggleLocation(label) {
  const { locations } = readView();
  if (locations.includes(label)) {
    updateView({ locations: locations.filter((other) => other !== label) });
  } else if (locations.length < data.palette.length) {
    updateView({ locations: [...locations, label] });
  } else {
    getElement("status").textContent = `At most ${data.palette.length} locations can be compared. Remove one first.`;
  }
}

/** Add the best match of the search text. It replaces the default location, until a view is chosen. */
function submitSearch() {
  const search = getElement("search");
  if (!search.value.trim()) return;
  const scores = data.locations.map((candidate) => scoreMatch(candidate, search.value));
  const bestScore = Math.max(...scores);
  const matches = data.locations.filter((_, index) => scores[index] === bestScore);
  if (!bestScore || matches.length > 1) {
    getElement("status").textContent = bestScore
      ? `${matches.length} locations match. Type more, or choose one in the table.`
      : `No location matches \u201c${search.value}\u201d.`;
    return;
  }
  search.value = "";
  const { label } = matches[0];
  if (!location.hash) updateView({ locations: [label] });
  else if (readView().locations.includes(label)) renderView();
  else toggleLocation(label);
}

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function setOptions(id, entries, value) {
  getElement(id).replaceChildren(...[...new Map(entries)].map(([key, text]) => new Option(text, key)));
  getElement(id).value = value;
}

function renderControls(view) {
  const { block } = view;
  const sameMeasure = data.blocks.filter((other) => getMeasureKey(other) === getMeasureKey(block));
  setOptions("measure", data.blocks.map((x) => [getMeasureKey(x), formatMeasure(x)]), getMeasureKey(block));
  setOptions("sex", sameMeasure.map((x) => [x.sex, x.sex]), block.sex);
  setOptions("age", sameMeasure.filter((x) => x.sex === block.sex).map((x) => [x.age, x.age]), block.age);
  for (const id of ["year", "sort", "order"]) getElement(id).value = view[id];
  const buttons = view.locations.map((label, index) => {
    const onclick = () => {
      toggleLocation(label);
      (getElement("selection").querySelector("button") ?? getElement("search")).focus({ preventScroll: true });
    };
    const button = createElement("button", { ariaLabel: `Remove ${label}`, onclick }, label);
    button.style.setProperty("--color", data.palette[index]);
    return createElement("li", {}, button);
  });
  getElement("selection").replaceChildren(...buttons);
}

function renderCaptions(view) {
  const shown = view.locations.flatMap((label) => getSeries(view.block).get(label) ?? []);
  const missing = view.locations.filter((label) => !getSeries(view.block).has(label));
  getElement("status").textContent = missing.length ? `This series has no values for ${missing.join(", ")}.` : "";
  const allowances = new Set(shown.flatMap((series) => data.allowances[series.intervalType] ?? []));
  const extrapolatedFrom = Math.min(...shown.map((series) => series.extrapolatedFrom));
  getElement("chart-caption").textContent = [
    "Solid: the estimates, with their 95% intervals where the data has them.",
    ...[...allowances].map((text) => `Dashed: the projection, whose 95% intervals allow for ${text}.`),
    Number.isFinite(extrapolatedFrom) ? `From ${extrapolatedFrom} it is an extrapolation.` : "",
  ].join(" ");
}

function renderTable(view, rows) {
  const query = getElement("search").value;
  const matches = rows.filter((row) => !query || scoreMatch(row.series, query));
  const table = getElement("ranking");
  const focusedLabel = table.contains(document.activeElement) && document.activeElement.value;
  const tableRows = matches.slice(0, MAX_TABLE_ROWS).map(({ series, point, growth, rank }) => {
    const { label } = series;
    const properties = { value: label, ariaPressed: view.locations.includes(label), onclick: () => toggleLocation(label) };
    const cells = [
      [rank ?? ""],
      [createElement("button", properties, label)],
      [formatValue(point?.value, view.block), createElement("small", {}, formatBounds(point, view.block))],
      [formatGrowth(growth)],
    ];
    return createElement("tr", {}, ...cells.map((children) => createElement("td", {}, ...children)));
  });
  table.tBodies[0].replaceChildren(...tableRows);
  [...table.querySelectorAll("button")].find((button) => button.value === focusedLabel)?.focus();
  const count = tableRows.length < rows.length ? `${tableRows.length} of ${rows.length} locations. ` : "";
  table.caption.textContent = `${count}Countries are ranked among countries, and regions among regions.`;
  getElement("level-header").textContent = `${view.year} (95% interval)`;
  getElement("growth-header").textContent = `Since ${getBaselineYear(view.block, view.year)}`;
}

async function renderView() {
  const view = readView();
  const rows = rankLocations(view);
  document.body.ariaBusy = true;
  renderControls(view);
  renderCaptions(view);
  renderTable(view, rows);
  await drawChart(getElement("chart"), view);
  if (data.map) await drawMap(getElement("map"), view, rows);
  document.body.ariaBusy = false;
}

function downloadCsv(name, records) {
  const url = URL.createObjectURL(new Blob([encodeCsv(records)], { type: "text/csv" }));
  createElement("a", { href: url, download: name }).click();
}

function downloadFigure(id, format) {
  const element = getElement(id);
  const size = { width: element.clientWidth, height: element.clientHeight, scale: format === "png" ? 3 : 1 };
  Plotly.downloadImage(element, { format, filename: id, ...size });
}

const CLICK_HANDLERS = {
  "download-series": ({ block, locations }) => {
    const shown = locations.flatMap((label) => getSeries(block).get(label) ?? []);
    downloadCsv("series.csv", shown.flatMap((series) => series.points.map((x) => buildRecord(block, series, x))));
  },
  "download-ranking": (view) => {
    const baseline_year = getBaselineYear(view.block, view.year);
    const rows = rankLocations(view).filter((row) => row.point);
    const buildRow = ({ rank, series, point, growth }) => ({ rank, ...buildRecord(view.block, series, point), baseline_year, change: growth });
    downloadCsv("ranking.csv", rows.map(buildRow));
  },
  "download-svg": () => downloadFigure("chart", "svg"),
  "download-png": () => downloadFigure("chart", "png"),
  "download-map": () => downloadFigure("map", "svg"),
};

const CHANGE_HANDLERS = {
  measure: (value, block) => {
    const labels = JSON.parse(value).map((label, index) => [MEASURE_KEYS[index], label]);
    return { block: findBlock({ ...block, ...Object.fromEntries(labels) }) };
  },
  sex: (sex, block) => ({ block: findBlock({ ...block, sex }) }),
  age: (age, block) => ({ block: findBlock({ ...block, age }) }),
  year: (year) => ({ year }),
  sort: (sort) => ({ sort }),
  order: (order) => ({ order }),
};

for (const [id, handleClick] of Object.entries(CLICK_HANDLERS)) {
  getElement(id)?.addEventListener("click", () => handleClick(readView()));
}
for (const [id, getChanges] of Object.entries(CHANGE_HANDLERS)) {
  getElement(id).addEventListener("change", (event) => updateView(getChanges(event.target.value, readView().block)));
}
getElement("search-form").addEventListener("submit", (event) => {
  event.preventDefault();
  submitSearch();
});
getElement("search").addEventListener("input", (event) => {
  const isSuggestionChosen = [undefined, "insertReplacementText"].includes(event.inputType);
  if (isSuggestionChosen) submitSearch();
  const view = readView();
  renderTable(view, rankLocations(view));
});
addEventListener("popstate", renderView);
setOptions("year", years.map((year) => [year, year > data.lastYear ? `${year} (projected)` : year]));
getElement("location-names").append(...data.locations.map(({ label }) => new Option("", label)));
await renderView();
getElement("map")?.on("plotly_click", ({ points }) => points[0].customdata && toggleLocation(points[0].customdata));
