/* Runs the chain on QEMU's Cortex-M4, from and to the host's files, and says what that cost. */
#include <stdint.h>
#include <stdio.h>

#include "undrift.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
enum { PAINTED = 1024, PAINT = 0x5eedface };

extern void _start(void);

static void boot(void)
{
    REGISTER(0xE000ED88) |= 0xFu << 20; /* the FPU */
    _start();
}

__attribute__((section(".vectors"), used)) static void (*const vectors[])(void) = {
    (void (*)(void))0x20010000, boot};

static undrift_state state;

int main(void)
{
    struct { int64_t t_ns; float sample[6], temp; uint32_t status; } row;
    FILE *in = fopen("in.bin", "rb"), *out = fopen("out.bin", "wb");
    double total = 0;
    uint32_t longest = 0, *top;
    int stack = 0;

    REGISTER(0xE000E014) = 0xFFFFFF; /* SysTick counts down from here, on the core's clock */
    REGISTER(0xE000E010) = 5;
    undrift_reset(&state);
    __asm__("mov %0, sp" : "=r"(top));
    while (fread(&row, sizeof row, 1, in)) {
        volatile uint32_t *below = top - PAINTED;
        for (int k = 0; k < PAINTED; k++) below[k] = PAINT;
        const uint32_t before = REGISTER(0xE000E018);
        row.status = undrift_step(&state, row.t_ns, row.sample, row.temp, row.sample);
        const uint32_t ticks = (before - REGISTER(0xE000E018)) & 0xFFFFFF;
        for (int k = 0; k < PAINTED - stack; k++) {
            if (below[k] != PAINT) stack = PAINTED - k;
        }
        total += ticks;
        if (ticks > longest) longest = ticks;
        fwrite(&row, sizeof row, 1, out);
    }
    printf("%.0f %lu %d %d\n", total, (unsigned long)longest, (int)sizeof state, 4 * stack);
    return fclose(out);
}
