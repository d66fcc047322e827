// The line chart and the map, drawn with Plotly.

const PLOTLY_CONFIG = { displayModeBar: false, responsive: true, scrollZoom: false, showTips: false };
const FONT = { family: '"Segoe UI", Helvetica, Arial, sans-serif', size: 13, color: "#1a1a1a" };
const MISSING_COLOR = "#d1d1d1";
const LEVEL_COLORS = ["#edf8b1", "#b5e2b6", "#66c3bf", "#269fc1", "#2264ab", "#1b2c80"];
const RISE_COLORS = ["#fee8c8", "#fdcf99", "#fca66e", "#f2704b", "#d7301f", "#990000"];
const FALL_COLORS = ["#d6e6f4", "#abd0e6", "#6aaed6", "#3787c0", "#105ba4", "#08306b"];
const CHARACTER_WIDTH = 0.52; // in units of the font size

// Plotly downloads a base map unless its offline assets hold one. Ours is the GeoJSON in `data`.
globalThis.PlotlyGeoAssets = { topojson: { world_110m: { type: "Topology", objects: {}, arcs: [] } } };

/** Plotly interprets tags and entities in every string. */
function escapeMarkup(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

function wrapText(text, width, fontSize) {
  const length = Math.floor(width / fontSize / CHARACTER_WIDTH);
  const lines = text.match(new RegExp(`\\S.{0,${length - 1}}(?=\\s|$)|\\S{${length}}`, "g")) ?? [];
  return lines.map(escapeMarkup);
}

/** Return the layout that both figures share: a title above, and the data's notices below. */
function buildFrame(element, title, notices, margin) {
  const titleLines = wrapText(title, element.clientWidth - 20, 15);
  const noticeLines = wrapText(notices.filter(Boolean).join(" "), element.clientWidth - 10, 10);
  const bottom = margin.b + 13 * noticeLines.length + 6;
  const position = { xref: "paper", yref: "paper", x: 0, xshift: -margin.l, xanchor: "left", align: "left", showarrow: false };
  return {
    font: FONT,
    margin: { ...margin, t: 14 + 20 * titleLines.length, b: bottom },
    dragmode: false,
    annotations: [
      { ...position, text: titleLines.join("<br>"), y: 1, yanchor: "bottom", yshift: 6, font: { size: 15 } },
      { ...position, text: noticeLines.join("<br>"), y: 0, yanchor: "bottom", yshift: -bottom, font: { size: 10, color: "#555" } },
    ],
  };
}

function formatTitle(block) {
  const sex = block.sex === "Both" ? "both sexes" : block.sex;
  const cause = block.topic.includes(block.cause) ? "" : block.cause;
  return [formatMeasure(block), cause, sex, block.age].filter((label) => label && label !== "Unspecified").join(", ");
}

function listNotices() {
  return [data.warning && `${data.warning}.`, `Data: ${data.source}.`, data.credit];
}

/** Return the band and the line of `points`. */
function buildSeriesTraces(block, series, points, color, dash) {
  const bounded = points.filter((point) => Number.isFinite(point.lower + point.upper));
  const outline = [...bounded.map((x) => [x.year, x.upper]), ...bounded.toReversed().map((x) => [x.year, x.lower])];
  const band = {
    x: outline.map(([year]) => year),
    y: outline.map(([, bound]) => bound * block.factor),
    mode: "none",
    fill: "toself",
    fillcolor: `${color}24`,
    hoverinfo: "skip",
    showlegend: false,
  };
  const line = {
    x: points.map((point) => point.year),
    y: points.map((point) => point.value * block.factor),
    text: points.map((x) => `${escapeMarkup(series.label)}: ${formatValue(x.value, block)} ${formatBounds(x, block)}`),
    name: wrapText(series.label, 280, 13).join("<br>"),
    mode: points.length > 1 ? "lines" : "markers",
    line: { color, dash, width: 2.2 },
    marker: { color },
    hoverinfo: "x+text",
    showlegend: dash === "solid",
  };
  return [band, line];
}

function drawChart(element, view) {
  const traces = view.locations.flatMap((label, index) => {
    const series = getSeries(view.block).get(label);
    if (!series) return [];
    const { solid = [], dash = [] } = Object.groupBy(series.points, (x) => (x.year > data.lastYear ? "dash" : "solid"));
    return Object.entries({ solid, dash }).flatMap(([style, points]) =>
      buildSeriesTraces(view.block, series, points, data.palette[index], style),
    );
  });
  const frame = buildFrame(element, formatTitle(view.block), listNotices(), { l: 62, r: 14, b: 28 });
  const layout = {
    ...frame,
    hovermode: "x unified",
    showlegend: true,
    legend: { x: 0.01, y: 1, yanchor: "top", bgcolor: "#ffffffb0", itemclick: false, itemdoubleclick: false },
    xaxis: { showgrid: false, tickformat: "d", showline: true, fixedrange: true },
    yaxis: { rangemode: "tozero", separatethousands: true, minexponent: 6, fixedrange: true },
    shapes: [{ type: "line", x0: view.year, x1: view.year, yref: "paper", y0: 0, y1: 1, line: { color: "#999", width: 1, dash: "dot" } }],
  };
  element.ariaLabel = `${formatTitle(view.block)} in ${view.locations.join(", ")}`;
  return Plotly.react(element, traces, layout, PLOTLY_CONFIG);
}

/** Return quantile classes of `scores`: their edges and colors. Growth is blue below 0, and red above. */
function classifyScores(scores, isGrowth) {
  const sorted = scores.toSorted((a, b) => a - b);
  const [low, high] = [sorted[0] ?? 0, sorted.at(-1) ?? 0];
  const cuts = [1, 2, 3, 4, 5].map((index) => Number(sorted[Math.floor((index * sorted.length) / 6)]?.toPrecision(2)));
  if (isGrowth && low < 0 && 0 < high) {
    cuts[cuts.map(Math.abs).indexOf(Math.min(...cuts.map(Math.abs)))] = 0;
  }
  const edges = [low, ...new Set(cuts.filter((cut) => low < cut && cut < high)), high];
  const fallCount = isGrowth ? edges.slice(1).filter((edge) => edge <= 0).length : 0;
  const falls = FALL_COLORS.slice(0, fallCount).reverse();
  return { edges, colors: [...falls, ...(isGrowth ? RISE_COLORS : LEVEL_COLORS)].slice(0, edges.length - 1) };
}

function drawMap(element, view, rows) {
  const isGrowth = view.sort === "growth";
  const formatScore = (score) => (isGrowth ? formatGrowth(score) : formatValue(score, view.block));
  const rowsByCode = new Map(rows.filter((row) => Number.isFinite(row.score)).map((row) => [row.series.iso3, row]));
  const countries = data.map.countries.features.map((feature) => ({ ...feature, row: rowsByCode.get(feature.id) }));
  const mapped = countries.filter((country) => country.row);
  const { edges, colors } = classifyScores(mapped.map((country) => country.row.score), isGrowth);
  const getClass = ({ row }) => edges.slice(1, -1).filter((edge) => edge <= row.score).length;
  const isSelected = ({ row }) => view.locations.includes(row?.series.label);
  const describeCountries = (group) => ({
    customdata: group.map(({ row }) => row?.series.label),
    text: group.map(({ row, properties }) =>
      escapeMarkup(row ? `${row.series.label}: ${formatScore(row.score)}` : `${properties.name}: no value`),
    ),
    hoverinfo: "text",
    showlegend: false,
  });
  const buildOutline = (group) => ({ color: "#222", width: group.map((country) => (isSelected(country) ? 2 : 0.3)) });
  const buildAreas = (group, style) => ({
    ...describeCountries(group),
    type: "choropleth",
    geojson: data.map.countries,
    locations: group.map((country) => country.id),
    marker: { line: buildOutline(group) },
    ...style,
  });
  const missing = countries.filter((country) => !country.row);
  const small = [...missing, ...mapped].filter((country) => country.properties.small);
  const borders = data.map.disputedBorders.flatMap((line) => [...line, [null, null]]);
  const traces = [
    buildAreas(missing, { z: missing.map(() => 0), colorscale: [0, 1].map((x) => [x, MISSING_COLOR]), showscale: false }),
    buildAreas(mapped, {
      z: mapped.map((country) => getClass(country) + 0.5),
      zmin: 0,
      zmax: colors.length,
      colorscale: colors.flatMap((color, index) => [index, index + 1].map((x) => [x / colors.length, color])),
      colorbar: {
        orientation: "h",
        y: 0,
        yanchor: "top",
        ypad: 2,
        len: 0.9,
        thickness: 9,
        tickvals: [...edges.keys()],
        ticktext: edges.map((edge) => formatScore(edge).replace(" ", "<br>")),
        tickfont: { size: 10 },
        tickangle: 0,
      },
    }),
    {
      type: "scattergeo",
      mode: "lines",
      lon: borders.map(([longitude]) => longitude),
      lat: borders.map(([, latitude]) => latitude),
      line: { color: "#222", width: 0.6, dash: "dot" },
      hoverinfo: "skip",
      showlegend: false,
    },
    {
      ...describeCountries(small),
      type: "scattergeo",
      mode: "markers",
      lon: small.map((country) => country.properties.center[0]),
      lat: small.map((country) => country.properties.center[1]),
      marker: { size: 6, color: small.map((x) => (x.row ? colors[getClass(x)] : MISSING_COLOR)), line: buildOutline(small) },
    },
  ];
  const period = isGrowth ? `change from ${getBaselineYear(view.block, view.year)} to ${view.year}` : view.year;
  const title = `${formatTitle(view.block)}: ${period}${view.year > data.lastYear ? ", projected" : ""}`;
  const layout = {
    ...buildFrame(element, title, [...listNotices(), data.mapNotice], { l: 0, r: 0, b: 46 }),
    geo: { visible: false, fitbounds: false, projection: { type: "equal earth" }, ...computeMapRange(mapped) },
  };
  return Plotly.react(element, traces, layout, PLOTLY_CONFIG);
}

/** Return the axes of a map around `countries`, or of the world if they span most of it. */
function computeMapRange(countries) {
  const [longitudes, latitudes] = [0, 1].map((axis) => countries.map((country) => country.properties.center[axis]));
  const padRange = (values, padding, limit) => [
    Math.max(Math.min(...values) - padding, -limit),
    Math.min(Math.max(...values) + padding, limit),
  ];
  if (!countries.length || Math.max(...longitudes) - Math.min(...longitudes) > 150) {
    return { lonaxis: { range: [-180, 180] }, lataxis: { range: [-57, 84] } };
  }
  return { lonaxis: { range: padRange(longitudes, 32, 180) }, lataxis: { range: padRange(latitudes, 18, 84) } };
}
