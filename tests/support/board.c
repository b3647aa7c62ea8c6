/* Runs the chain on QEMU's Cortex-M4, from and to the host's files, and says what that cost. */
#include <stdint.h>
#include <stdio.h>

#include "undrift.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define TICKS REGISTER(0xE000E018)
enum { PAINTED = 1024, PAINT = 0x5eedface, MOST_ROWS = 20000 };

extern void _start(void);

static void boot(void)
{
    REGISTER(0xE000ED88) |= 0xFu << 20; /* the FPU */
    _start();
}

__attribute__((section(".vectors"), used)) static void (*const vectors[])(void) = {
    (void (*)(void))0x20010000, boot};

static undrift_state state;
static uint32_t blob[1024];
static struct row {
    int64_t t_ns;
    float sample[6], temp, mag[3];
    undrift_orientation found;
    float acceleration[6];
    uint32_t status, attitude_status, step_ticks, attitude_ticks;
} rows[MOST_ROWS];

int main(void)
{
    FILE *unit = fopen("unit.bin", "rb"), *in = fopen("in.bin", "rb"), *out = fopen("out.bin", "wb");
    const size_t size = unit ? fread(blob, 1, sizeof blob, unit) : 0;
    const size_t count = fread(rows, sizeof *rows, MOST_ROWS, in);
    volatile uint32_t *top;
    int untouched = 0;

    REGISTER(0xE000E014) = 0xFFFFFF; /* SysTick counts down from here, on the core's clock */
    REGISTER(0xE000E010) = 5;
    __asm__("mov %0, sp" : "=r"(top));
    for (int k = 1; k <= PAINTED; k++) top[-k] = PAINT;
    undrift_reset(&state);
    if (unit && undrift_load(&state, blob, size)) return 1;
    for (struct row *row = rows; row < rows + count; row++) {
        uint32_t before = TICKS;
        row->status = undrift_step(&state, row->t_ns, row->sample, row->temp, row->sample);
        row->step_ticks = (before - TICKS) & 0xFFFFFF;
        before = TICKS;
        if (row->mag[0] == row->mag[0]) undrift_magnetometer(&state, row->mag);
        row->attitude_status = undrift_attitude(&state, &row->found);
        row->attitude_ticks = (before - TICKS) & 0xFFFFFF;
        undrift_acceleration(&state, row->acceleration, row->acceleration + 3);
    }
    while (top[untouched - PAINTED] == PAINT) untouched++;
    printf("%d %d\n", (int)sizeof state, 4 * (PAINTED - untouched));
    fwrite(rows, sizeof *rows, count, out);
    return fclose(out);
}
