/** Requests to the server, on kept connections and with retries. */

import { randomUUID } from "node:crypto";
import http from "node:http";
import https from "node:https";
import { setTimeout as sleep } from "node:timers/promises";
import { urlToHttpOptions } from "node:url";

import { ApiError, UnreachableError } from "./errors.js";

const WORTH_RETRYING = new Set([429, 502, 503, 504]);
// Well below the 75 seconds after which the server drops an idle connection.
const MAX_IDLE_MS = 30_000;

export interface Connection {
  baseUrl: string;
  apiKey: string;
  timeoutMs: number;
  retries: number;
  fetch?: typeof fetch | undefined;
}

interface Extras {
  /** The retries share a new idempotency key. */
  once?: boolean;
  /** How long the server was asked to wait before it answers. */
  patienceMs?: number;
  signal?: AbortSignal | undefined;
}

interface Request {
  method: string;
  path: string;
  headers: Record<string, string>;
  body: string | undefined;
  timeoutMs: number;
  signal: AbortSignal | undefined;
}

interface Response {
  status: number;
  retryAfter: string | null | undefined;
  text: string;
}

type Transport = (request: Request) => Promise<Response>;

export class Api {
  readonly #settings: Connection;
  readonly #url: URL;
  readonly #headers: Record<string, string> = { "content-type": "application/json" };
  readonly #send: Transport;

  constructor(settings: Connection) {
    const url = URL.canParse(settings.baseUrl) ? new URL(settings.baseUrl) : undefined;
    if (!url || !["http:", "https:"].includes(url.protocol) || url.username || url.password) {
      throw new TypeError("Doorward's address must have the form http(s)://HOST[:PORT]");
    }
    if (/[^ -~]/.test(settings.apiKey)) {
      throw new TypeError("the API key holds characters that no key has");
    }
    if (settings.apiKey) this.#headers.authorization = `Bearer ${settings.apiKey}`;
    this.#settings = settings;
    this.#url = url;
    this.#send = settings.fetch ? overFetch(url, settings.fetch) : overNode(url);
  }

  get<T>(path: string, extras?: Extras): Promise<T> {
    return this.#request("GET", path, undefined, extras);
  }

  post<T>(path: string, body = "", extras?: Extras): Promise<T> {
    return this.#request("POST", path, body, extras);
  }

  async #request<T>(method: string, path: string, body?: string, extras: Extras = {}): Promise<T> {
    const { timeoutMs, retries } = this.#settings;
    const { once, patienceMs = 0, signal } = extras;
    const request = {
      method,
      path: this.#url.pathname.replace(/\/+$/, "") + path,
      headers: once ? { ...this.#headers, "idempotency-key": randomUUID() } : this.#headers,
      body,
      timeoutMs: timeoutMs + patienceMs,
      signal,
    };
    for (let attempt = 0; ; attempt++) {
      signal?.throwIfAborted();
      // The first retry is at once, since a kept connection may simply have been closed.
      let pauseMs = Math.min(attempt ** 2 * (100 + 200 * Math.random()), timeoutMs);
      let response: Response | undefined;
      try {
        response = await this.#send(request);
      } catch (cause) {
        signal?.throwIfAborted();
        if (attempt >= retries) {
          const text = `Doorward cannot be reached at ${this.#url.host}: ${String(cause)}`;
          throw new UnreachableError(text, { cause });
        }
      }
      if (response) {
        if (!WORTH_RETRYING.has(response.status) || attempt >= retries) return read(response);
        pauseMs = Math.max(pauseMs, retryAfterMs(response));
        if (pauseMs > timeoutMs) return read(response);
      }
      // An abort ends the pause, and the next turn throws its reason.
      await sleep(pauseMs, undefined, { signal }).catch(() => {});
    }
  }
}

function read<T>({ status, text }: Response): T {
  let body: unknown;
  try {
    body = JSON.parse(text);
  } catch {
    body = text;
  }
  if (status < 200 || status > 299 || typeof body !== "object" || body === null) {
    throw new ApiError(status, body);
  }
  return body as T;
}

function retryAfterMs({ retryAfter }: Response): number {
  return Number(retryAfter) * 1000 || Date.parse(retryAfter ?? "") - Date.now() || 0;
}

function overNode(url: URL): Transport {
  const { Agent, request: open } = url.protocol === "https:" ? https : http;
  const agent = new Agent({ keepAlive: true, timeout: MAX_IDLE_MS });
  const { hostname, port } = urlToHttpOptions(url);
  return ({ method, path, headers, body, timeoutMs, signal }) => {
    let alarm: NodeJS.Timeout | undefined;
    const answered = new Promise<Response>((resolve, reject) => {
      const options = { agent, hostname, port, method, path, headers, signal };
      const request = open(options, (response) => {
        const chunks: Buffer[] = [];
        response.on("data", (chunk: Buffer) => chunks.push(chunk)).on("error", reject);
        response.on("end", () => {
          const status = response.statusCode ?? 0;
          const text = Buffer.concat(chunks).toString();
          resolve({ status, retryAfter: response.headers["retry-after"], text });
        });
      });
      alarm = setTimeout(() => request.destroy(new Error("timed out")), timeoutMs);
      request.on("error", reject).end(body);
    });
    return answered.finally(() => clearTimeout(alarm));
  };
}

function overFetch(url: URL, send: typeof fetch): Transport {
  return async ({ method, path, headers, body, timeoutMs, signal }) => {
    const alarm = AbortSignal.timeout(Math.ceil(timeoutMs));
    const response = await send(url.origin + path, {
      method,
      headers,
      body,
      redirect: "manual",
      signal: signal ? AbortSignal.any([signal, alarm]) : alarm,
    });
    const retryAfter = response.headers.get("retry-after");
    return { status: response.status, retryAfter, text: await response.text() };
  };
}
