// The lists of vehicles, sites, zones and events, and searching them.

import { go } from "./address.js";
import { get, prefetch, repeat } from "./client.js";
import { eventRow } from "./events.js";
import { fleet, standing, toneOf } from "./fleet.js";
import { link, rows, show } from "./rows.js";
import { amount, byId, cells, count, element, folded, note } from "./text.js";
import { expectedOf, titled } from "./zones.js";

const [ROWS, MORE_ROWS, MAX_ROWS, ALSO] = [40, 120, 1000, 5];
const TYPING_MS = 150; // the server is asked to search only at a pause this long
const GROUPS = { unknown: 1, idle: 2 };
const NONE = {
  vehicles: "No vehicle has been heard of yet.",
  sites: "To name depots, stops or customers, give --sites to the worker and the dashboard.",
  zones: "No forecast has come yet.",
  events: "No events yet.",
};

export let tab = "vehicles";
let [limit, waking] = [ROWS, 0];
let fetched = {}; // the API's answers, and the tab and search that they are for

const typed = () => byId("search").value.trim();
const isFresh = () => fetched.tab === tab && fetched.typed === typed();
const wake = repeat(async () => byId("list").hidden || fetchLists(), () => 1000);

export function setTab(name) {
  if (name !== tab) limit = ROWS;
  tab = Object.hasOwn(NONE, name) ? name : "vehicles";
  for (const choice of byId("tabs").children) choice.ariaCurrent = choice.hash === `#list=${tab}` ? "page" : null;
  showList();
  clearTimeout(waking);
  waking = setTimeout(wake, typed() ? TYPING_MS : 0);
}

async function fetchLists() {
  const asked = { tab, typed: typed() };
  const ask = (kind, query) => (tab === kind || (tab === "vehicles" && typed() && kind !== "events")) && get(`api/${kind}`, query);
  const search = { q: typed(), limit: tab === "vehicles" ? ALSO : limit };
  const [sites, zones, events] = await Promise.all([ask("sites", search), ask("zones", { limit: MAX_ROWS }), ask("events", search)]);
  fetched = { ...asked, sites, zones, events };
  showList();
}

export function showList() {
  if (byId("list").hidden || (tab !== "vehicles" && fetched.tab !== tab)) return;
  const { links, total } = found();
  const none = typed() ? "Nothing matches." : NONE[tab];
  const column = { sites: "Vehicles on their way", zones: "Arrivals expected" }[tab];
  show(byId("found"), ...(column && total ? [element("p", "column", column)] : []), rows(links), ...(total ? [] : [note(none)]));
  const left = total - links.length;
  Object.assign(byId("more"), { hidden: left <= 0, disabled: limit >= MAX_ROWS });
  byId("more").textContent = limit < MAX_ROWS ? `Show more (${count(left)} left)` : `Search to find ${count(left)} more`;
}

function found() {
  const wanted = folded(typed());
  const { sites, zones, events } = tab !== "vehicles" || isFresh() ? fetched : {};
  if (tab === "events") return { links: events.events.map(eventRow), total: events.total };
  const named = (zones ? zones.zones : []).filter(({ id }) => folded(titled(id)).includes(wanted));
  const zoneLinks = named.sort((a, b) => expectedOf(b) - expectedOf(a)).slice(0, tab === "zones" ? limit : ALSO).map((zone) => {
    const share = expectedOf(zone) / (expectedOf(named[0]) || 1);
    return link("zone", zone.id, "row zone", ...cells(element("span", "key square", titled(zone.id)), share, amount(expectedOf(zone))));
  });
  const siteLinks = (sites ? sites.sites : []).map(({ name, coming }) => {
    const share = coming / (sites.sites[0].coming || 1);
    return link("site", name, "row site", ...cells(element("span", "key diamond", name), share, count(coming)));
  });
  if (tab === "zones") return { links: zoneLinks, total: named.length };
  if (tab === "sites") return { links: siteLinks, total: sites.total };
  const now = performance.now();
  const vehicles = [...fleet.values()].filter(({ plain }) => plain.includes(wanted));
  const rankOf = (vehicle) => (vehicle.plain === wanted ? "" : vehicle.rank);
  const groups = [[], [], []]; // outside a search: those under way, then the silent, then those between trips
  for (const vehicle of vehicles) groups[wanted ? 0 : (GROUPS[toneOf(vehicle, now)] ?? 0)].push(vehicle);
  const links = groups.flatMap((group) => first(group, rankOf)).slice(0, limit).map((vehicle) => {
    const { tone, text } = standing(vehicle, now);
    const name = element("span", "key", vehicle.id, ...(vehicle.late ? [element("span", "flag", "late")] : []));
    return link("vehicle", vehicle.id, `row ${tone}`, ...cells(name, vehicle.completion ?? 0, text));
  });
  return { links: [...links, ...siteLinks, ...zoneLinks], total: vehicles.length + siteLinks.length + zoneLinks.length };
}

/** The rows that would head the list, without sorting a whole fleet in every frame. */
function first(vehicles, rankOf) {
  const head = [];
  for (const vehicle of vehicles) {
    const rank = rankOf(vehicle);
    if (head.length === limit && rank >= rankOf(head[limit - 1])) continue;
    head.splice(head.findLastIndex((row) => rankOf(row) <= rank) + 1, 0, vehicle);
    if (head.length > limit) head.pop();
  }
  return head;
}

/** Opens the name that was typed, or the only match unless that goes on with more digits. Otherwise the user picks. */
async function enter() {
  if (tab === "vehicles" && fleet.has(typed())) return go("vehicle", typed());
  if (!isFresh()) await fetchLists();
  const [wanted, links] = [folded(typed()), [...byId("found").querySelectorAll("a")]];
  const namesOf = ({ hash }) => [...new URLSearchParams(hash.slice(1))].flatMap(([kind, name]) => (kind === "zone" ? [name, titled(name)] : [name])).map(folded);
  const exact = links.filter((row) => namesOf(row).includes(wanted));
  const cutsNumber = (name) => /\d\d/.test(wanted.at(-1) + name[name.indexOf(wanted) + wanted.length]);
  if (exact.length === 1) exact[0].click();
  else if (links.length === 1 && !namesOf(links[0]).some(cutsNumber)) links[0].click();
  else links[0]?.focus();
}

byId("search").addEventListener("input", () => {
  if (fleet.has(typed())) prefetch("vehicle", typed());
  limit = ROWS;
  go("list", tab, { keepFocus: true });
});
byId("search").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" && event.key !== "ArrowDown") return;
  event.preventDefault();
  if (byId("list").hidden) go("list", tab, { keepFocus: true });
  if (event.key === "Enter") enter();
  else byId("found").querySelector("a")?.focus();
});
byId("more").addEventListener("click", () => {
  limit = Math.min(MAX_ROWS, limit + MORE_ROWS);
  setTab(tab);
});
