// What the server sends, as far as the page reads it, and what the page's parts pass each other.

type Value = string | number | boolean | Value[] | Table;
interface Table {
  [key: string]: Value | undefined;
}

/** A scenario's keys: those of its own text, those of the files that it includes, and both together. */
interface Values {
  written: Table;
  included: Table;
  merged: Table;
  /** The value of each slider's key, in the slider's unit. */
  amounts: Record<string, number | undefined>;
}

/** A dotted key and its new value. Null removes the key. */
type Change = [key: string, value: Value | null];

interface Start {
  /** The scenario that `serve` was given. */
  scenario: string | null;
  clusters: string[];
  colours: { series: string[]; ink: string; paper: string; faint: string };
  units: {
    digits: number;
    share_digits: number;
    long_from_s: number;
  } & Record<"time" | "long_time" | "size" | "rate", UnitList>;
}
type UnitList = [name: string, size: number][];

interface Figure {
  title: string;
  svg: string;
}

/** A part of a command's report. */
interface Section {
  title: string;
  is_folded: boolean;
  blocks: Block[];
}
type Block =
  | { kind: "text" | "code"; text: string }
  | { kind: "table"; header: string[]; rows: string[][]; numeric: boolean[] }
  | ({ kind: "figure" } & Figure);

type Unit = "number" | "count" | "seconds" | "share";
type AxisLabel = [label: string, unit: Unit];
interface Point {
  x: number;
  y: number;
  band?: [number, number];
}
/** What the server can draw for the page. */
type Chart = { title: string; x: AxisLabel } & (
  | { kind: "stacks"; parts: string[]; stacks: [label: string, values: number[]][] }
  | {
      kind: "lines";
      y: AxisLabel;
      series: { name: string; stroke: "dotted" | "dashed"; points: Point[] }[];
    }
  | { kind: "frontier"; y: string; groups: string[]; dots: Dot[] }
);
interface Dot {
  expense: number;
  time: number;
  interval: [number, number];
  group: number;
  label: string;
  is_chosen: boolean;
}

interface LogFile {
  name: string;
  text: string;
}

interface Training {
  step_s: number;
  compute_s: number;
  stragglers_s: number;
  memory_bytes: number;
  overhead: number;
  gradient_bytes: number;
  sent_bytes_per_gpu: Record<string, number>;
  tokens_per_s: number | null;
  cost_per_million_tokens: number | null;
}

/** A fabric of a design. Only a finished search gives the optional keys. */
interface Candidate {
  name: string;
  settings: Table;
  time_s: number;
  ci95_s: [number, number];
  repeats: number;
  switches: number;
  switch_ports: number;
  network_cost: number | null;
  slowdown?: number;
  total_cost?: number | null;
}

interface Cause {
  description: string;
  misfit: number;
  likely: boolean;
  in_log: boolean;
  test: string;
}

/** A command's JSON. Each command has only some of these keys. */
interface Result {
  warnings: string[];
  engine: { level: string };
  busbw_bytes_per_s: number;
  training?: Training;
  passed: boolean;
  suspect_hosts: string[];
  causes: Cause[];
  choice: Candidate;
  candidates: Candidate[];
}

/** The last three keys are there only if the request asked for them. */
interface Reply {
  result: Result;
  text: string;
  answer: string;
  sections: Section[];
  outline: Outline;
  ring: RingJob;
  map: FabricMap | null;
}

/** What the server says of a command that has not ended. */
interface Update {
  waiting?: boolean;
  progress?: number;
  partial?: Candidate[];
}

type StepParts = [name: string, time_s: number][];

interface Outline {
  job: string;
  /** What `time_s` is the time of, such as "training step". */
  timed: string;
  time_name: string;
  time_s: number;
  ci95_s: [number, number];
  /** Null if nothing in the scenario is random. */
  draws: number | null;
  fits_in_memory: boolean;
  formula_s: number;
  parts: StepParts | null;
  formula_parts: StepParts | null;
}

interface RingJob {
  rings: Record<string, Ring>;
  stragglers: number[];
  training_steps: TrainingStep[];
}

/** Ranks are listed, and messages are sent, in the ring's order of places. */
interface Ring {
  ranks: number[];
  time_s: number;
  /** By place and block, how many ranks' data have been summed. */
  terms_at_start: number[][];
  steps: { phase: string; messages: RingMessage[] }[];
}

type RingMessage = [
  block: number,
  sent_s: number,
  delivered_s: number,
  resent_packets: number,
  terms_after: number,
];

interface TrainingStep {
  number: number;
  compute_s: number;
  communication_s: number;
  /** The key of its last collective in `rings`. */
  ring: number;
}

type Pixel = [x: number, y: number];

/** One of `parallel` cables between two devices. */
interface Cable {
  between: string;
  number: number;
  parallel: number;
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
  lines: {
    points: Pixel[];
    load: number;
    colour: string;
    /** The busiest of the `cable_count` that the line stands for. */
    cables: Cable[];
    cable_count: number;
    has_cut: boolean;
    has_slow: boolean;
  }[];
  line_width: number;
  legend: [name: string, colour: string][];
  culprits: { name: string; colour: string; links: Pixel[][]; frames: Pixel[][] }[];
}

/** A field that stands for some keys of the scenario. */
interface Control {
  element: HTMLElement;
  /** Messages call `key` by this label. */
  label?: string;
  key?: string;
  /** A slider's. It is empty for a plain number. */
  unit?: string;
  /** Whether a mistake in this key belongs beside it. */
  owns(key: string): boolean;
  show(values: Values): void;
  setError(message: string): void;
}

type Edit = (changes: Change[]) => void;

/** Puts a message of the engine into the page's words. */
type Reword = (message: string) => string;

/** One round of work on one text. Once a newer round has begun, its requests throw. */
interface Round {
  scenario: string;
  /** The scenario's keys, with those that it includes. */
  settings: Table;
  ask(
    command: string,
    body?: object,
    progress?: { activity?: string; onPartial?(partial: Candidate[]): Promise<void> },
  ): Promise<Reply>;
  /** A copy of the scenario, or of another text, with some changes. */
  edited(changes: Change[], text?: string): Promise<{ scenario: string; values: Values }>;
  draw(chart: Chart): Promise<HTMLElement>;
  /** Says that the results on the page are now this round's. */
  reveal(reply?: Reply): void;
}

/** A view's scenario, and whatever else the view saves. */
type ViewState = Record<string, string>;

/** One of the page's tabs. */
interface View {
  /** Of its address and its downloads. */
  name: string;
  introduction: string;
  firstScenario: string;
  /** By the titles of their groups. */
  controls: Record<string, Control[]>;
  results: HTMLElement;
  /** What gives the same numbers, once the scenario is saved as `file`. */
  commands(file: string): string[];
  compute(round: Round): Promise<void>;
  /** What the history keeps beside the scenario. */
  save?(): ViewState;
  restore?(state: ViewState): void;
}

/** What a view may ask of the frame around it. */
interface Frame {
  edit: Edit;
  refresh(): void;
  reword: Reword;
  /** The warnings of the answer that was last revealed. The view puts them near its headline. */
  notices: HTMLElement;
}
