// airy image
#pragma once

#include "run/command.h"

extern const airy_command airy_image_command;
