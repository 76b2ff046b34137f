// Addresses. A page and all that it shows are in the fragment: `#/audit?decision=deny`.

/** The address of a page. Parameters that are empty are left out. */
export function href(name, parameters = {}) {
  const query = String(queryOf(parameters));
  return `#/${name}${query && `?${query}`}`;
}

/** A query of the parameters that have a value. */
export const queryOf = (parameters) =>
  new URLSearchParams(Object.entries(parameters).filter(([, value]) => value || value === 0));

/** The page that the address names, and its parameters. The slash is optional. */
export function route() {
  const [, name, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { name, parameters: Object.fromEntries(new URLSearchParams(query)) };
}

export function go(name, parameters) {
  location.hash = href(name, parameters);
}

/** Writes some of the open page's parameters into the address, without opening it afresh. */
export function remember(changes) {
  const { name, parameters } = route();
  history.replaceState(null, "", href(name, { ...parameters, ...changes }));
}

/** Asks for the open page to be refreshed now. */
export const refreshNow = () => dispatchEvent(new Event("stale"));
