// Names that we do not read may stand in some files, but one that is nearly a name that we do read
// would change the result in silence.
#pragma once

// The word that `name` seems to be a slip for. NULL if it is one of them, or near none. The list
// ends with NULL.
const char *airy_misspelt_word(const char *const *words, const char *name);
