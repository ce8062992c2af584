// airy export
#pragma once

#include "run/command.h"

extern const airy_command airy_export_command;
