import { commandFolder } from "../focus";
import type { Services } from "./services";
import { isTrustedFor } from "./trust";

/** The workspace's files name the index that is asked, so this needs trust. */
export async function checkOnline({ server }: Services, argument: unknown): Promise<void> {
  const folder = isTrustedFor("Check Online") ? await commandFolder(server, argument) : undefined;
  if (folder) {
    await server.askIndex(folder);
  }
}
