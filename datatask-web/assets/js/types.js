// The API's documents, as api/openapi.json has them.

/** @typedef {Record<string, string>} Texts */
/** @typedef {{version: string, "read-only": boolean, "token-required": boolean}} Info */
/** @typedef {{file?: string, line?: number, column?: number, path: string, message: string}} Problem */

/**
 * @typedef {{id: string, target: string, state: string, trigger: string, "scheduled-time": string,
 *   "created-at": string, "started-at": ?string, "finished-at": ?string, params: Texts, labels: Texts,
 *   schedule?: string, "retry-of"?: string, only?: string, revisions?: Texts, waiting?: string,
 *   executors?: string[], parent?: string, "parent-step"?: string, position: number}} RunSummary
 */
/** @typedef {RunSummary & {message?: string, warnings: string[], retries?: string[], steps: Step[]}} Run */
/**
 * @typedef {{name: string, state: string, outputs: Texts, attempts: Attempt[], message?: string,
 *   waiting?: string, explanation?: string, "instance-of"?: string, item?: unknown, kept?: boolean,
 *   "failure-allowed"?: boolean, child?: string, decidable?: boolean}} Step
 */
/**
 * @typedef {{number: number, reason: ?string, "exit-code": ?number, message: ?string,
 *   "launched-at": ?string, "started-at": ?string, "finished-at": ?string}} Attempt
 */

/** @typedef {{run: string, type: string, target?: string}} RunEvent */
/** @typedef {{kind: string, subject: string, message: string, fix: string}} Fault */

/** @typedef {{schedule: string, timezone: string, overlap: string, "catch-up": string}} Timing */
/**
 * @typedef {Timing & {id: string, target: string, params: Texts, paused: boolean, "from-catalog": boolean,
 *   "next-tick": ?string, "last-tick": ?string, problem: ?string, "overlap-key"?: string,
 *   dropped: {first: string, last: string, reason: string}[]}} Schedule
 */

/**
 * @typedef {{target: string, kind: string, name: string, description: ?string,
 *   params: Record<string, ?string>, schedule: ?Timing}} Outline
 */
/** @typedef {Outline & {problems: Problem[], "recent-runs": RunSummary[]}} CatalogEntry */
/**
 * @typedef {{name: string, task: ?string, dependencies: string[], "run-if": string, "for-each": boolean,
 *   pipeline?: string, wait?: {run?: string, for?: string, until?: string},
 *   approval?: {message?: string}}} PlannedStep
 */
/**
 * @typedef {Outline & {"from-catalog": boolean, definition: {manifest?: object, pipeline?: object},
 *   tasks: Record<string, object>, steps: PlannedStep[], warnings: Problem[]}} Plan
 */

/** @typedef {{name: string, x: number, y: number}} Place */
/** @typedef {{x: number, y: number, width: number, height: number}} Rectangle */
/**
 * @typedef {{width: number, height: number, "step-width": number, "step-height": number,
 *   boxes: (Rectangle & {steps: Place[]})[], edges: {from: number, to: number, points: number[][]}[]}} Drawing
 */

/**
 * @typedef {{text: string, color?: number | string, background?: number | string, bold?: boolean,
 *   dim?: boolean, italic?: boolean, underline?: boolean}} Span
 */
/** @typedef {{number: number, stream: string, time: string, text: string, spans?: Span[]}} LogLine */
/** @typedef {{attempt: number, lines: LogLine[], next: number, total: number}} LogPage */

/**
 * What the router shows.
 * @typedef {object} Page
 * @property {HTMLElement} element
 * @property {() => Promise<void>} load Fetches what the URL asks for.
 * @property {() => void} render Shows what was loaded. It is also called each second, for the clocks.
 * @property {(event: RunEvent) => boolean} concerns Whether an event calls for a new `load`.
 * @property {boolean} [ignoresQuery] The query only selects among what is loaded.
 * @property {() => void} [close]
 */

export {};
