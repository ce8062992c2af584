// airy vis
#pragma once

#include "run/command.h"

extern const airy_command airy_vis_command;
