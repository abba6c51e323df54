// The Markdown of the extension's page in VS Code. That page drops every picture that is not at an https address, and
// cannot follow a link to a file.

const PICTURE = /!\[([^\]]*)\]\(\.\.\/docs\/images\/([^)]+)\)\n*/g;
const RELATIVE_LINK = /(?<!!)\[([^\]]+)\]\((?!https:)[^)]+\)/g;

/**
 * @param {string} markdown
 * @param {string | undefined} imagesUrl Where docs/images is published. Without it the pictures are left out.
 */
export function forListing(markdown, imagesUrl) {
  const base = imagesUrl?.replace(/\/+$/, "");
  return markdown
    .replace(PICTURE, (_, alt, name) => (base ? `![${alt}](${base}/${name})\n\n` : ""))
    .replace(RELATIVE_LINK, "$1");
}
