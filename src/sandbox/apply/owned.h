/* Makes things in the user's folders. When root does, they get the owner of the folder that they are in. */
#pragma once

/* mkdir -p for an absolute path, following no link. Returns the folder. */
int owned_make_folders(const char *path);
int owned_like_folder(int folder, int file);
