// The cause of an error as a page.

import type { Line } from "../protocol";
import type { Explanation } from "./documents";
import { blocks, button, element, type PageElement } from "./nodes";
import { advisedButton, buttons, commandButton, header, nextStepBox, paragraph, section } from "./parts";

export interface ExplanationState {
  readonly answer: Explanation;
  /** A URI. */
  readonly folder: string | undefined;
  /** Where the answer's finding is. */
  readonly place: Line | undefined;
}

export function explanationPage({ answer, folder, place }: ExplanationState): PageElement[] {
  const { source, finding } = answer;
  const line =
    place && button("line", "link", `${finding?.path}, line ${finding?.line}`, { kind: "line", line: place });
  const readMore =
    source?.startsWith("https://") && button("source", "link", source, { kind: "address", address: source });
  return blocks(
    header(
      answer.known ? "info" : "unknown",
      answer.known ? "Why this error happens" : "Cause not known",
      answer.explanation.map((text) => paragraph(text)),
      line && element("p", {}, "See ", line),
      readMore && element("p", {}, "Read more at ", readMore),
    ),
    nextStepBox(
      answer.next_step,
      buttons(
        advisedButton(answer.next_action, folder),
        folder && commandButton("secondary", "Show Report", "showReport", folder),
      ),
    ),
    section("error", "The end of your selection", element("pre", {}, answer.ending.join("\n"))),
  );
}
