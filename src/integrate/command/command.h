// airy integrate
#pragma once

#include "run/command.h"

extern const airy_command airy_integrate_command;
