/* The release. Packages take their version from here. */
#pragma once

#define BX_VERSION "0.1.0"
