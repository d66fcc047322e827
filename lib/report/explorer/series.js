// The series of payload.py: lookup, ranking, formatting and CSV export.

const data = JSON.parse(document.getElementById("payload").textContent);
const years = Array.from({ length: data.finalYear - data.firstYear + 1 }, (_, index) => data.firstYear + index);
const MEASURE_KEYS = ["measure", "metric", "cause", "risk"];
const BLOCK_KEYS = [...MEASURE_KEYS, "sex", "age"];
const seriesCache = new Map();

/** Return a block's series by location label. Each has a point for every year with a value. */
function getSeries(block) {
  if (!seriesCache.has(block)) {
    const bytes = Uint8Array.from(atob(block.values), (character) => character.charCodeAt(0));
    const values = new Float32Array(bytes.buffer);
    const entries = block.locations.map((locationIndex, row) => {
      const points = years.map((year, index) => {
        const [value, lower, upper] = [0, 1, 2].map((band) => values[(3 * row + band) * years.length + index]);
        return { year, value, lower, upper };
      });
      const series = {
        ...data.locations[locationIndex],
        intervalType: block.intervalType[row],
        extrapolatedFrom: block.extrapolatedFrom[row] || Infinity,
        points: points.filter((point) => Number.isFinite(point.value)),
      };
      return [series.label, series];
    });
    seriesCache.set(block, new Map(entries));
  }
  return seriesCache.get(block);
}

/** Return the year that growth to `year` is measured from: the last estimate's, or else the first. */
function getBaselineYear(block, year) {
  if (year > data.lastYear) return data.lastYear;
  return Math.min(...[...getSeries(block).values()].map((series) => series.points[0].year));
}

/** Return a row per location, sorted as `view` asks. A rank counts locations of the same level. */
function rankLocations(view) {
  const baselineYear = getBaselineYear(view.block, view.year);
  const rows = [...getSeries(view.block).values()].map((series) => {
    const [point, baseline] = [view.year, baselineYear].map((year) => series.points.find((x) => x.year === year));
    const growth = baseline?.value > 0 ? 100 * (point?.value / baseline.value - 1) : NaN;
    return { series, point, growth, score: view.sort === "growth" ? growth : (point?.value ?? NaN) };
  });
  const ranked = rows.filter((row) => Number.isFinite(row.score)).sort((a, b) => b.score - a.score);
  for (const peers of Map.groupBy(ranked, (row) => row.series.level).values()) {
    if (peers.length === 1) continue;
    for (const [index, row] of peers.entries()) {
      row.rank = row.score === peers[index - 1]?.score ? peers[index - 1].rank : index + 1;
    }
  }
  if (view.order === "ascending") ranked.reverse();
  return [...ranked, ...rows.filter((row) => !Number.isFinite(row.score))];
}

function normalizeText(text) {
  return text.normalize("NFD").replace(/[^\p{L}\p{N}]/gu, "").toLowerCase();
}

/** Return 3 if `query` is the label of `location`, 2 if a name or code, 1 if part of a name, else 0. */
function scoreMatch(location, query) {
  const key = normalizeText(query);
  const names = [location.label, ...location.names].map(normalizeText);
  if (location.label === query) return 3;
  if (key && [...names, location.iso3.toLowerCase()].includes(key)) return 2;
  return Number(names.some((name) => name.includes(key)));
}

const plainFormat = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compactFormat = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation: "compact", compactDisplay: "long" });
const growthFormat = new Intl.NumberFormat("en", { maximumFractionDigits: 1, minimumFractionDigits: 1, signDisplay: "exceptZero" });

function formatValue(value, block) {
  if (!Number.isFinite(value)) return "\u2013";
  return (Math.abs(value) < 1e6 ? plainFormat : compactFormat).format(value * block.factor);
}

function formatBounds(point, block) {
  if (!Number.isFinite(point?.lower + point?.upper)) return "";
  return `(${formatValue(point.lower, block)} to ${formatValue(point.upper, block)})`;
}

function formatGrowth(growth) {
  return Number.isFinite(growth) ? `${growthFormat.format(growth)}%` : "\u2013";
}

function formatMeasure(block) {
  return block.unit ? `${block.topic} (${block.unit})` : block.topic;
}

/** Return one point as a record of the CSV files, in the data's own unit. */
function buildRecord(block, series, point) {
  const isProjected = point.year > data.lastYear;
  return {
    ...Object.fromEntries(BLOCK_KEYS.map((key) => [key, block[key]])),
    location: series.label,
    year: point.year,
    value: point.value,
    lower_95: point.lower,
    upper_95: point.upper,
    type: isProjected ? "projection" : "estimate",
    interval_type: isProjected ? series.intervalType : "source",
    extrapolation: point.year >= series.extrapolatedFrom,
    source: data.source,
    credit: data.credit,
  };
}

/** Return `records` as CSV. Text that a spreadsheet would run as a formula gains an apostrophe. */
function encodeCsv(records) {
  function encodeCell(cell = "") {
    if (typeof cell === "number") return Number.isFinite(cell) ? Number(cell.toPrecision(7)) : "";
    const text = String(cell).replace(/^[=+\-@\t\r]/, "'$&");
    return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  }
  const rows = [Object.keys(records[0] ?? {}), ...records.map(Object.values)];
  return rows.map((row) => `${row.map((cell) => encodeCell(cell)).join(",")}\n`).join("");
}
