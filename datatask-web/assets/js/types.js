// The API's documents, as api/openapi.json has them.

/** @typedef {Record<string, string>} Texts */
/** @typedef {Record<string, number>} Numbers */
/** @typedef {[state: string, number: number][]} Tally */
/** @typedef {"viewer" | "operator" | "admin"} Role */
/** @typedef {{name: string, role: Role, groups: string[]}} User */
/**
 * @typedef {{version: string, "read-only": boolean, "token-required": boolean, role: Role, user: ?User,
 *   session: boolean}} Info
 */
/** @typedef {{file?: string, line?: number, column?: number, path: string, message: string}} Problem */

/**
 * @typedef {{id: string, target: string, state: string, trigger: string, "scheduled-time": string,
 *   "created-at": string, "started-at": ?string, "finished-at": ?string, params: Texts, labels: Texts,
 *   schedule?: string, "retry-of"?: string, only?: string, revisions?: Texts, waiting?: string,
 *   executors?: string[], parent?: string, "parent-step"?: string, position: number,
 *   "triggered-by"?: Cause, "started-by"?: string}} RunSummary
 */
/** @typedef {{run: string, target: string, step?: string, datasets?: string[]}} Cause */
/**
 * @typedef {RunSummary & {message?: string, warnings: string[], retries?: string[], "cancelled-by"?: string,
 *   steps: Step[]}} Run
 */
/**
 * @typedef {{name: string, state: string, outputs: Texts, attempts: Attempt[], message?: string,
 *   waiting?: string, explanation?: string, "instance-of"?: string, item?: unknown, kept?: boolean,
 *   "failure-allowed"?: boolean, child?: string, decidable?: boolean, parts?: Numbers}} Step
 */
/**
 * @typedef {{number: number, reason: ?string, "exit-code": ?number, message: ?string,
 *   "launched-at": ?string, "started-at": ?string, "finished-at": ?string}} Attempt
 */

/**
 * @typedef {{id: string, kind: ?string, state: string, after: string[], message: ?string, metrics: Numbers,
 *   kept: boolean, "started-at": ?string, "finished-at": ?string}} Part
 */

/** @typedef {{run: string, type: string, target?: string}} RunEvent */
/** @typedef {{kind: string, subject: string, message: string, fix: string}} Fault */

/** @typedef {{schedule: string, timezone: string, overlap: string, "catch-up": string}} Timing */
/** @typedef {{run?: string, dataset?: string, state?: ?string}} Trigger */
/**
 * @typedef {{id: string, target: string, overlap: string, paused: boolean, "paused-by"?: ?string,
 *   "last-tick": ?string, problem: ?string, dropped: {first: string, last: string, reason: string}[]}} Stored
 */
/**
 * @typedef {Stored & Timing & {params: Texts, "from-catalog": boolean, "next-tick": ?string,
 *   "overlap-key"?: string}} Schedule
 */
/** What starts a target's runs. @typedef {Schedule | (Stored & {triggers: Trigger[]})} Starter */

/**
 * @typedef {{target: string, kind: string, name: string, description: ?string,
 *   params: Record<string, ?string>, schedule: ?Timing, triggers?: Trigger[], labels?: Texts}} Outline
 */
/** @typedef {Outline & {problems: Problem[], "recent-runs": RunSummary[]}} CatalogEntry */
/**
 * @typedef {{name: string, task: ?string, dependencies: string[], "run-if": string, "for-each": boolean,
 *   pipeline?: string, wait?: {run?: string, dataset?: string, for?: string, until?: string},
 *   approval?: {message?: string, groups?: string[]}}} PlannedStep
 */
/**
 * @typedef {Outline & {"from-catalog": boolean, definition: {manifest?: object, pipeline?: object},
 *   tasks: Record<string, object>, steps: PlannedStep[], warnings: Problem[]}} Plan
 */

/** @typedef {{task: string, target: string, step: string}} Use */

/**
 * @typedef {{steps: string[], "more-steps": boolean,
 *   runs: {run: RunSummary, cells: (?{state: string, seconds: ?number})[]}[]}} Grid
 */
/**
 * @typedef {{id: string, target: string, state: string, from: string, to: string, params: Texts, total: number,
 *   succeeded: number, failed: number, cancelled: number, active: string[], waiting: ?string, problem: ?string,
 *   "created-at": string, "started-by": ?string, "cancelled-by": ?string}} Backfill
 */
/**
 * @typedef {{name: string, slots: ?number, used: number, holders: {run: RunSummary, slots: number}[],
 *   queue: {run: RunSummary, steps: string[], count: number}[]}} Pool
 */
/**
 * @typedef {{desired: number, addresses: string[],
 *   replicas: {name: string, ready: boolean, restarts: number, message: ?string}[]}} ServiceStatus
 */

/**
 * @typedef {{"updated-at": string, "scheduled-time": string, run: string, target: string, step: string,
 *   metrics: Numbers}} DatasetUpdate
 */
/** @typedef {DatasetUpdate & {name: string, environment: ?string, stale: boolean, "stale-at": ?string}} Dataset */
/** @typedef {{id: string, name: string, kind: string, dataset: ?Dataset}} LineageNode */
/** @typedef {{nodes: LineageNode[], total: number, drawing: Drawing}} Lineage */

/** @typedef {{subscriber: string, state: string, problem: ?string}} Delivery */
/**
 * @typedef {{id: string, type: string, time: string, target: ?string, run: ?string, dataset: ?string, title: string,
 *   details: string[], count: number, runs: string[], position: number, deliveries: Delivery[]}} Alert
 */

/**
 * @typedef {{running: number, queued: number, failures: RunSummary[], stale: Dataset[], backfills: Backfill[],
 *   late: {schedule: string, target: string, "scheduled-time": string, due: string}[], complete: boolean,
 *   approvals: {run: RunSummary, step: string, message: ?string, groups: string[], since: ?string,
 *     "may-decide": boolean}[]}} Overview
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
 * @property {() => string} [loadsFor] What `load` reads of the query. It is called again when this changes.
 * @property {() => void} [close]
 */

export {};
