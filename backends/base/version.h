/* The release. Packages take their version from here. */
#pragma once

#define BX_VERSION "0.1.0"

/* Text that is the same for two copies of an executable, and differs between any two builds. */
struct build_id {
    char text[65];
};
struct build_id version_build_id(void);
