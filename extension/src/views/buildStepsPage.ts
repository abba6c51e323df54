// The steps to build torch from source as a page.

import type { BuildGuide } from "./documents";
import { blocks, element, type PageElement } from "./nodes";
import { chain, commandLines, header, nextStepBox, paragraph, prose, section } from "./parts";

export function buildStepsPage({ summary, prerequisites, shell, steps, next_step: next }: BuildGuide): PageElement[] {
  const items = steps.map(({ title, commands }, index) =>
    element("li", {}, element("p", {}, prose(title)), commands.length > 0 && commandLines(`step-${index}`, commands)),
  );
  return blocks(
    header("info", "Building torch from source", paragraph(summary)),
    nextStepBox(next),
    prerequisites.length > 0 && section("needs", "What the build needs", chain(prerequisites)),
    items.length > 0 && section("steps", `The steps, in ${shell}`, element("ol", {}, items)),
  );
}
