// What the program settles for its whole process. libairy leaves these things to its host.
#include "io/h5.h"

// Before main, as MPI's threads would make it unsafe to set the environment.
__attribute__((constructor)) static void own_process(void) { airy_h5_own_library(); }
