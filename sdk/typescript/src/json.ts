/** JavaScript values as JSON: exactly for arguments, and at all costs for results. */

import { inspect, isDeepStrictEqual, types } from "node:util";

import { InvalidArgumentsError } from "./errors.js";
import type { JsonObject } from "./types.js";

// The server reads 100 levels, and a request's own object is one.
const MAX_DEPTH = 98;
const CIRCULAR = "[Circular]";

/** An object literal, from any realm. */
export function isPlain(value: unknown): value is JsonObject {
  if (typeof value !== "object" || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

/** The JSON of `value`, and a copy that holds just what that says. Each member is read once. */
export function snapshot<T>(value: T): [json: string, copy: T] {
  const path: (string | number)[] = [];
  const refuse = (what: string): never => {
    const where = path.slice(0, 8).map((step) => `[${JSON.stringify(step)}]`);
    throw new InvalidArgumentsError(
      `Doorward cannot judge args${where.join("")}, which is ${what}.`,
    );
  };
  const text = (string: string) =>
    string.isWellFormed() ? string : refuse("text with a lone surrogate");
  const below = (step: string | number, member: unknown) => {
    if (path.push(step) > MAX_DEPTH) refuse("circular or nested too deeply");
    const copy = take(member);
    path.pop();
    return copy;
  };
  let hasBigint = false;

  function take(item: unknown): unknown {
    if (typeof item === "string") return text(item);
    hasBigint ||= typeof item === "bigint";
    if (item === null || typeof item === "boolean" || typeof item === "bigint") return item;
    if (typeof item === "number") return Number.isFinite(item) ? item : refuse(String(item));
    if (Array.isArray(item)) {
      const copy: unknown[] = [];
      for (const member of item) copy.push(below(copy.length, member));
      return copy;
    }
    if (isPlain(item)) {
      let copy: JsonObject = {};
      for (const name of Object.keys(item)) {
        const member = item[name];
        if (member === undefined) continue;
        // Assigning to this name would set the prototype.
        if (name === "__proto__") copy = { ...copy, [name]: below(name, member) };
        else copy[text(name)] = below(name, member);
      }
      return copy;
    }
    if (types.isDate(item)) {
      const copy = new Date(item);
      return Number.isNaN(copy.getTime()) ? refuse("an invalid date") : copy;
    }
    if (item instanceof URL) return new URL(item.href);
    // `toJSON` is not asked, since the tool would then act on something other than its answer.
    return refuse(`of type ${typeof item === "object" ? item.constructor?.name : typeof item}`);
  }

  const copy = take(value) as T;
  return [hasBigint ? withDigits(copy) : JSON.stringify(copy), copy];
}

/** As `JSON.stringify`, which is much faster but has no way to write a bigint. */
function withDigits(item: unknown): string {
  if (typeof item === "bigint") return String(item);
  if (Array.isArray(item)) return `[${item.map(withDigits).join()}]`;
  if (!isPlain(item)) return JSON.stringify(item);
  const member = ([name, value]: [string, unknown]) =>
    `${JSON.stringify(name)}:${withDigits(value)}`;
  return `{${Object.entries(item).map(member).join()}}`;
}

export function exact(value: unknown): string {
  return snapshot(value)[0];
}

/** The JSON of any value. What JSON cannot carry is written as text. */
export function loose(value: unknown): string {
  const within: unknown[] = [];
  function replace(this: JsonObject, name: string, item: unknown): unknown {
    if (typeof item === "string") return item.toWellFormed();
    if (typeof item === "bigint") return String(item);
    if (typeof item !== "object" || item === null) return item;
    // `item` has been through `toJSON`, which makes numbers of a buffer's text.
    const own = this[name];
    if (types.isUint8Array(own)) return new TextDecoder().decode(own);
    while (within.length > 0 && within.at(-1) !== this) within.pop();
    if (within.includes(item)) return CIRCULAR;
    const written = types.isMap(item) || types.isSet(item) ? [...item] : spelledOut(item);
    within.push(item, written);
    return written;
  }
  try {
    return JSON.stringify(value, replace) ?? "null";
  } catch {
    return JSON.stringify(textOf(value));
  }
}

function spelledOut(item: object): object {
  if (types.isNativeError(item)) return { ...item, name: item.name, message: item.message };
  return item;
}

/** All of a value as text, without running its getters or its `toJSON`. */
export function textOf(value: unknown): string {
  const all = { depth: null, maxArrayLength: null, maxStringLength: null, breakLength: Infinity };
  return inspect(value, { ...all, customInspect: false }).toWellFormed();
}

/** `original` if the policy left its JSON, `sent`, alone. Otherwise a masked copy. */
export function asSeen(original: unknown, sent: string, seen: unknown): unknown {
  try {
    if (JSON.stringify(seen) === sent) return original;
    const parsed: unknown = JSON.parse(sent);
    // A part that is kept could lead back round to one that is masked.
    if (sent.includes(CIRCULAR) && !isDeepStrictEqual(parsed, seen)) return seen;
    return graft(original, parsed, seen);
  } catch {
    return seen;
  }
}

/** Keeps the parts that are unchanged, since JSON would lose their types. */
export function graft(original: unknown, sent: unknown, seen: unknown): unknown {
  if (isDeepStrictEqual(sent, seen)) return original;
  if (typeof Object(original).toJSON === "function") return seen;
  if (Array.isArray(original) && Array.isArray(sent) && Array.isArray(seen)) {
    return seen.map((item, index) => graft(original[index], sent[index], item));
  }
  if (!(isPlain(original) && isPlain(sent) && isPlain(seen))) return seen;
  return Object.fromEntries(
    Object.entries(seen).map(([name, item]) => [name, graft(original[name], sent[name], item)]),
  );
}
