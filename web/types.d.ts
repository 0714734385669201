// What the server sends, as far as the page reads it, and what the page's parts pass each other.

type Value = string | number | boolean | Value[] | Table;
interface Table {
  [key: string]: Value | undefined;
}

/** A scenario's keys: those of its own text, and the same with those that it includes. */
interface Values {
  written: Table;
  merged: Table;
}

/** A dotted key and its new value. Null removes the key. */
type Change = [key: string, value: Value | null];

interface Start {
  /** The scenario that `serve` was given. */
  scenario: string | null;
  clusters: string[];
}

interface Figure {
  title: string;
  svg: string;
}
interface LogFile {
  name: string;
  text: string;
}

interface Training {
  step_s: number;
  compute_s: number;
  overhead: number;
  gradient_bytes: number;
  sent_bytes_per_gpu: Record<string, number>;
  tokens_per_s: number | null;
  cost_per_million_tokens: number | null;
}

/** A command's JSON. Each command has only some of these keys. */
interface Result {
  warnings: string[];
  time_s: number;
  busbw_bytes_per_s: number;
  passed?: boolean;
  training?: Training;
  analytic?: { time_s: number; step_s?: number };
  counters?: { resent_packets: number };
  engine?: { level: string };
}

interface Reply {
  result: Result;
  text: string;
  answer: string;
  figures: Figure[];
  ring?: Ring;
  map?: FabricMap | null;
}

/** Ranks are listed, and messages are sent, in the ring's order of places. */
interface Ring {
  ranks: number[];
  late_place: number | null;
  time_s: number;
  /** By place and block, how many ranks' data have been summed. */
  terms_at_start: number[][];
  steps: { phase: string; messages: RingMessage[] }[];
  training_steps: TrainingStep[];
}

interface RingMessage {
  block: number;
  size_bytes: number;
  sent_s: number;
  delivered_s: number;
  resent_packets: number;
  terms_after: number;
}

interface TrainingStep {
  number: number;
  compute_s: number;
  communication_s: number;
}

interface FabricMap {
  width: number;
  height: number;
  rows: {
    name: string;
    count: string;
    y: number;
    half_width: number;
    boxes: { x: number; name: string | null }[];
  }[];
  lines: { points: [number, number][]; load: number; cables: string[] }[];
}

/** A field that stands for some keys of the scenario. */
interface Control {
  element: HTMLElement;
  /** Whether a mistake in this key belongs beside it. */
  owns(key: string): boolean;
  show(values: Values): void;
  setError(message: string): void;
}

type Edit = (changes: Change[]) => void;

/** One round of work on one text. Once a newer round has begun, its `ask` throws. */
interface Round {
  scenario: string;
  ask(command: string, body?: object): Promise<Reply>;
  /** Says that the results on the page are now this round's. */
  reveal(reply?: Reply): void;
}

/** One of the page's tabs. */
interface View {
  /** Of its address and its downloads. */
  name: string;
  introduction: string;
  firstScenario: string;
  controls: Control[];
  results: HTMLElement;
  /** What gives the same numbers, once the scenario is saved as `file`. */
  commands(file: string): string[];
  compute(round: Round): Promise<void>;
  /** What the address keeps beside the scenario. */
  save?(): Record<string, string>;
  restore?(saved: URLSearchParams): void;
}

/** What a view may ask of the frame around it. */
interface Frame {
  edit: Edit;
  refresh(): void;
}
