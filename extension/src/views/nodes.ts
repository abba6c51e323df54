// A page as a tree of plain data. Strings become text nodes and are never parsed, so no text can act as markup.

import type { Line } from "../protocol";

/** What a button does. It stays in the extension: the page only learns the button's id. */
export type Press =
  | { readonly kind: "command"; readonly command: string; readonly arguments: readonly unknown[] }
  | { readonly kind: "line"; readonly line: Line }
  | { readonly kind: "address"; readonly address: string }
  | { readonly kind: "copy"; readonly text: string }
  | { readonly kind: "fix"; readonly finding: string; readonly title: string }
  | { readonly kind: "more"; readonly list: "findings" | "releases" };

type Tag =
  | ("header" | "section" | "article" | "div" | "span" | "p" | "h1" | "h2" | "h3" | "strong" | "code" | "pre")
  | ("ol" | "ul" | "li" | "table" | "thead" | "tbody" | "tr" | "th" | "td" | "button");

type Attributes = Partial<Record<"id" | "class" | "role" | "tabindex" | "scope" | `aria-${string}`, string>>;

export interface PageElement {
  readonly tag: Tag;
  readonly attributes: Attributes;
  readonly children: readonly PageNode[];
  readonly press?: Press;
}

export type PageNode = PageElement | string;
export type Content = PageNode | readonly Content[] | false | null | undefined;

/** What the extension sends to the page. */
export interface PageUpdate {
  readonly blocks: readonly PageElement[];
  /** The id of the element that is to take the focus. */
  readonly focus?: string | undefined;
}

export function element(tag: Tag, attributes: Attributes, ...content: Content[]): PageElement {
  return { tag, attributes, children: flattened(content) };
}

function flattened(content: Content): PageNode[] {
  if (!content) {
    return [];
  }
  return typeof content === "string" || "tag" in content ? [content] : content.flatMap(flattened);
}

/** The id must stay the same from one update to the next, so that the button keeps the focus. */
export function button(id: string, look: "primary" | "secondary" | "link", label: Content, press: Press): PageElement {
  const isLink = press.kind === "line" || press.kind === "address";
  return { ...element("button", { id, class: look, ...(isLink && { role: "link" }) }, label), press };
}

export function blocks(...content: Content[]): PageElement[] {
  return flattened(content).filter((node) => typeof node !== "string");
}

export function descendants(nodes: readonly PageNode[]): PageElement[] {
  return nodes.flatMap((node) => (typeof node === "string" ? [] : [node, ...descendants(node.children)]));
}

/** What a message from the page asks for. It can name nothing but a button that is on the page now. */
export function pressed(message: unknown, page: readonly PageElement[]): Press | undefined {
  const id = typeof message === "object" && message !== null && "pressed" in message ? message.pressed : undefined;
  return typeof id === "string" ? descendants(page).find((node) => node.attributes.id === id)?.press : undefined;
}

export function withoutPresses({ tag, attributes, children }: PageElement): PageElement {
  return { tag, attributes, children: children.map((one) => (typeof one === "string" ? one : withoutPresses(one))) };
}
