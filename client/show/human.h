/* The units that people read are shared with the exports. */
#pragma once

#include "base/human.h"
