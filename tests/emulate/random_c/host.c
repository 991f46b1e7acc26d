/* Runs a grid on the host: workgroups in turn, and their work-items from barrier to barrier. */

#include <ucontext.h>

#include "prelude.h"

enum { MOST_ITEMS = 256, STACK_BYTES = 1 << 16 };

struct Triple item, group, block, grid;
static ucontext_t scheduler, items[MOST_ITEMS];
static char stacks[MOST_ITEMS][STACK_BYTES];
static u32 current, waiting;

void barrier(void) {
    waiting++;
    swapcontext(&items[current], &scheduler);
}

static struct Triple place(u32 n, struct Triple sizes) {
    return (struct Triple){n % sizes.x, n / sizes.x % sizes.y, n / sizes.x / sizes.y};
}

/* Returns whether some work-items missed a barrier that the others reached. */
int launch(void (*start)(void), const struct Triple sizes[2]) {
    grid = sizes[0], block = sizes[1];
    u32 count = block.x * block.y * block.z;
    for (u32 g = 0; g < grid.x * grid.y * grid.z; g++) {
        group = place(g, grid);
        for (u32 n = 0; n < count; n++) {
            getcontext(&items[n]);
            items[n].uc_stack = (stack_t){.ss_sp = stacks[n], .ss_size = STACK_BYTES};
            items[n].uc_link = &scheduler;
            makecontext(&items[n], start, 0);
        }
        do {
            for (waiting = current = 0; current < count; current++) {
                item = place(current, block);
                swapcontext(&scheduler, &items[current]);
            }
        } while (waiting == count);
        if (waiting) return 1;
    }
    return 0;
}
