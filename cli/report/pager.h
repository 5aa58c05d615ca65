/* Standard output, through the user's pager if that is a terminal. */
#pragma once

#include "backends/base/error.h"

#include <stdio.h>

struct pager {
    FILE *stream;
    bool paging;
};

void pager_open(struct pager *pager);
/* Waits for the pager. A reader that exits early is not a failure. */
bool pager_close(struct pager *pager, struct error *error);
