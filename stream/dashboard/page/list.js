// The lists of vehicles, late stops, sites, zones and events, and searching them.

import { go, targetOf } from "./address.js";
import { get, prefetch, repeat } from "./client.js";
import { eventRow } from "./events.js";
import { STATES, fleet, standing, stateOf } from "./fleet.js";
import { link, rows, show } from "./rows.js";
import { troubleRow } from "./stops.js";
import { amount, byId, cells, count, element, flag, folded, note } from "./text.js";
import { expectedOf, minutesAhead, titled } from "./zones.js";

const ROWS = 40;
const MORE_ROWS = 120;
const MAX_ROWS = 1000;
const OTHER_ROWS = 5; // in a search, of each list but the open one
const TYPING_MS = 150; // the server is asked to search only at a pause this long
const MIN_WORD = 3; // letters, before a search also finds vehicles by their state
const GROUPS = { live: 0, arrived: 0, rejected: 1, silent: 1, delayed: 1, lost: 1, between_trips: 2 };

// `path` is the API's. `find` takes its answer, the folded search and a limit, and returns rows and their total.
const LISTS = {
  vehicles: { title: "Vehicles", find: findVehicles, none: "No vehicle has been heard of yet." },
  late: {
    title: "Late stops",
    path: "api/stops",
    find: ({ stops, total }) => ({ items: stops.map(troubleRow), total }),
    column: () => "Stops that are late or at risk, worst first",
    none: "No stop is late or at risk.",
  },
  sites: {
    title: "Sites",
    path: "api/sites",
    find: findSites,
    column: () => "Vehicles on their way",
    none: "No site is known yet. To name depots, stops or customers, give --sites to the worker and the dashboard.",
  },
  zones: {
    title: "Zones",
    path: "api/zones",
    find: findZones,
    column: () => `Arrivals expected in ${minutesAhead()} min`,
    none: "No forecast has come yet.",
  },
  events: {
    title: "Events",
    path: "api/events",
    find: ({ events, total }) => ({ items: events.map(eventRow), total }),
    none: "No events yet.",
  },
};

export let tab = "vehicles";
let limit = ROWS;
let waking = 0;
let fetched = { answers: {} }; // the API's answers, and the tab and search that they are for

const typed = () => byId("search").value.trim();
const isFresh = () => fetched.tab === tab && fetched.typed === typed();
const limitOf = (name) => (name === tab ? limit : OTHER_ROWS);
const wake = repeat(async () => byId("list").hidden || fetchLists(), () => 1000);

/** The open list and, in a search, all the others after it. */
const shownLists = () => (typed() ? [...new Set([tab, ...Object.keys(LISTS)])] : [tab]);

export function setTab(name) {
  if (name !== tab) limit = ROWS;
  tab = Object.hasOwn(LISTS, name) ? name : "vehicles";
  for (const choice of byId("tabs").children) choice.ariaCurrent = choice.hash === `#list=${tab}` ? "page" : null;
  showList();
  clearTimeout(waking);
  waking = setTimeout(wake, typed() ? TYPING_MS : 0);
}

async function fetchLists() {
  const asked = { tab, typed: typed() };
  const ask = async (name) => {
    const query = name === "zones" ? { limit: MAX_ROWS } : { q: asked.typed, limit: limitOf(name) };
    return [name, await get(LISTS[name].path, query)];
  };
  const answers = await Promise.all(shownLists().filter((name) => LISTS[name].path).map(ask));
  fetched = { ...asked, answers: Object.fromEntries(answers) };
  showList();
}

export function showList() {
  if (byId("list").hidden || (tab !== "vehicles" && fetched.tab !== tab)) return;
  const answers = tab !== "vehicles" || isFresh() ? fetched.answers : {};
  const known = shownLists().filter((name) => name === "vehicles" || answers[name]);
  const [own, ...others] = known.map((name) => ({ name, ...LISTS[name].find(answers[name], folded(typed()), limitOf(name)) }));
  const items = [...own.items, ...others.flatMap(underHeading)];
  const column = own.total && LISTS[tab].column ? [element("p", "column", LISTS[tab].column())] : [];
  const none = items.length ? [] : [note(typed() ? "Nothing matches." : LISTS[tab].none)];
  show(byId("found"), ...column, rows(items), ...none);
  const left = own.total - own.items.length;
  Object.assign(byId("more"), { hidden: left <= 0, disabled: limit >= MAX_ROWS });
  byId("more").textContent = limit < MAX_ROWS ? `Show more (${count(left)} left)` : `Search to find ${count(left)} more`;
}

function underHeading({ name, items, total }) {
  const share = total > items.length ? `: ${items.length} of ${count(total)}` : "";
  return total ? [element("h2", name, LISTS[name].title + share), ...items] : [];
}

function findZones({ zones }, wanted, most) {
  const named = zones.filter(({ id }) => folded(titled(id)).includes(wanted)).sort((a, b) => expectedOf(b) - expectedOf(a));
  const items = named.slice(0, most).map((zone) => {
    const share = expectedOf(zone) / (expectedOf(named[0]) || 1);
    const name = element("span", "key square", titled(zone.id));
    return link("zone", zone.id, "row zone", ...cells(name, share, amount(expectedOf(zone))));
  });
  return { items, total: named.length };
}

function findSites({ sites, total }) {
  const items = sites.map(({ name, coming }) => {
    const share = coming / (sites[0].coming || 1);
    return link("site", name, "row site", ...cells(element("span", "key diamond", name), share, count(coming)));
  });
  return { items, total };
}

/** Outside a search: those under way, then the silent, then those between trips. */
function findVehicles(_, wanted, most) {
  const now = performance.now();
  const isWord = (words) => wanted.length >= MIN_WORD && ` ${words}`.includes(` ${wanted}`);
  const states = new Set(Object.keys(STATES).filter((state) => isWord(STATES[state].words)));
  const wantsLate = isWord("late");
  const isInState = (vehicle) => (wantsLate && vehicle.late) || (states.size > 0 && states.has(stateOf(vehicle, now)));
  const vehicles = [...fleet.values()].filter((vehicle) => vehicle.plain.includes(wanted) || isInState(vehicle));
  const rankOf = (vehicle) => (vehicle.plain === wanted ? "" : vehicle.rank);
  const groups = [[], [], []];
  for (const vehicle of vehicles) groups[wanted ? 0 : GROUPS[stateOf(vehicle, now)]].push(vehicle);
  const items = groups.flatMap((group) => first(group, rankOf, most)).slice(0, most).map((vehicle) => {
    const { tone, text } = standing(vehicle, now);
    const name = element("span", "key", vehicle.id, vehicle.late ? flag("late") : "");
    return link("vehicle", vehicle.id, `row ${tone}`, ...cells(name, vehicle.completion ?? 0, text));
  });
  return { items, total: vehicles.length };
}

/** The rows that would head the list, without sorting a whole fleet in every frame. */
function first(vehicles, rankOf, most) {
  const head = [];
  for (const vehicle of vehicles) {
    const rank = rankOf(vehicle);
    if (head.length === most && rank >= rankOf(head[most - 1])) continue;
    head.splice(head.findLastIndex((row) => rankOf(row) <= rank) + 1, 0, vehicle);
    if (head.length > most) head.pop();
  }
  return head;
}

/** Opens the name that was typed, or the only match unless that goes on with more digits. Otherwise the user picks. */
async function enter() {
  if (tab === "vehicles" && fleet.has(typed())) return go({ kind: "vehicle", name: typed() });
  if (!isFresh()) await fetchLists();
  const wanted = folded(typed());
  const links = [...byId("found").querySelectorAll("a.row")];
  const exact = links.filter((row) => namesOf(row).includes(wanted));
  const cutsNumber = (name) => /\d\d/.test(wanted.at(-1) + name[name.indexOf(wanted) + wanted.length]);
  if (exact.length === 1) exact[0].click();
  else if (links.length === 1 && !namesOf(links[0]).some(cutsNumber)) links[0].click();
  else byId("found").querySelector("a")?.focus();
}

function namesOf({ hash }) {
  const { kind, name } = targetOf(hash);
  return (kind === "zone" ? [name, titled(name)] : [name]).map(folded);
}

const openList = () => go({ kind: "list", name: tab }, { keepFocus: true });

byId("search").addEventListener("input", () => {
  if (fleet.has(typed())) prefetch("vehicle", typed());
  limit = ROWS;
  openList();
});
byId("search").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" && event.key !== "ArrowDown") return;
  event.preventDefault();
  if (byId("list").hidden) openList();
  if (event.key === "Enter") enter();
  else byId("found").querySelector("a")?.focus();
});
byId("more").addEventListener("click", () => {
  limit = Math.min(MAX_ROWS, limit + MORE_ROWS);
  setTab(tab);
});
