// Times of day, in the browser's zone. One that is not today has its date.

// Making a format takes far longer than using it.
const TIME = new Intl.DateTimeFormat([], { timeStyle: "short" });
const DAY = new Intl.DateTimeFormat([], { day: "numeric", month: "short" });
const DAY_AND_YEAR = new Intl.DateTimeFormat([], { day: "numeric", month: "short", year: "numeric" });
const MOMENT = new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "medium" });

const dateOf = (ts) => new Date(ts * 1000);
const nowTs = () => Date.now() / 1000;
const isSameDay = (ts, otherTs) => dateOf(ts).toDateString() === dateOf(otherTs).toDateString();

export const moment = (ts) => MOMENT.format(dateOf(ts));
export const timeOfDay = (ts) => TIME.format(dateOf(ts));

function day(ts) {
  const isThisYear = dateOf(ts).getFullYear() === new Date().getFullYear();
  return (isThisYear ? DAY : DAY_AND_YEAR).format(dateOf(ts));
}

/** Where a time has just been given with its date, pass that as `besideTs`: one of the same day then needs none. */
export function clock(ts, besideTs = nowTs()) {
  return isSameDay(ts, besideTs) ? timeOfDay(ts) : `${day(ts)}, ${timeOfDay(ts)}`;
}

export const between = ([fromTs, toTs], besideTs) => `${clock(fromTs, besideTs)}–${clock(toTs, besideTs)}`;

/** For a sentence: " on 2 Jun", or nothing if that is today. */
export const onDay = (ts) => (isSameDay(ts, nowTs()) ? "" : ` on ${day(ts)}`);
export const at = (ts) => `at ${timeOfDay(ts)}${onDay(ts)}`;
