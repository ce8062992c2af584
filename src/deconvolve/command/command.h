// airy deconvolve
#pragma once

#include "run/command.h"

extern const airy_command airy_deconvolve_command;
