/* Gives the loader mutations of a sound calibration and of a saved state, and runs what it takes.
 * Half get a true checksum, so that they reach the checks behind it. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "undrift.c"

static uint32_t draw(void)
{
    static uint64_t x = 1;
    x = x * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(x >> 32);
}

static uint32_t odd_word(uint32_t old)
{
    const uint32_t words[] = {0, 1, 0xFFFFFFFF, 0x7FFFFFFF, 0x80000000, 0x7F800000, 0x7FC00000,
                              old + 1, old - 1, old ^ 1u << draw() % 32, draw() % 400, draw()};
    return words[draw() % (sizeof words / sizeof *words)];
}

static void run(undrift_state *state, int count)
{
    for (int k = 0; k < count; k++) {
        float sample[6] = {0.1f, 0.01f * (float)k, 0, 0, 0.1f, 9.8f}, mag[3] = {20, (float)k, -40};
        undrift_step(state, (k + 40 * (k > 5)) * INT64_C(70000000), sample, 20.0f + (float)k, sample);
        undrift_magnetometer(state, mag);
        undrift_acceleration(state, sample, sample + 3);
    }
}

int main(int argc, char **argv)
{
    static undrift_blob unit;
    static undrift_state state, before;
    undrift_saved saved;
    long results[8] = {0};
    const size_t unit_size = fread(&unit, 1, sizeof unit, stdin);

    undrift_reset(&state);
    if (argc != 2 || undrift_load(&state, &unit, unit_size)) return 1;
    run(&state, 50);
    undrift_save(&state, &saved);
    for (long n = atol(argv[1]); n > 0; n--) {
        const int of_saved = draw() % 8 == 0, forged = draw() % 2;
        const void *sound = of_saved ? (const void *)&saved : (const void *)&unit;
        const size_t whole = of_saved ? sizeof saved : unit_size;
        const size_t size = draw() % 4 ? whole : draw() % whole;
        uint32_t *words = malloc(size); /* no larger, so that the sanitizer sees an overrun */
        memcpy(words, sound, size);
        for (uint32_t k = draw() % 6; k > 0 && size >= 4; k--) {
            uint32_t *word = words + draw() % (size / 4);
            *word = odd_word(*word);
        }
        if (forged && size >= sizeof(undrift_header)) {
            undrift_header *header = (undrift_header *)words;
            if (header->size > size) header->size = (uint32_t)size;
            header->checksum = blob_checksum(header);
        }
        undrift_reset(&state);
        if (of_saved) undrift_load(&state, &unit, unit_size);
        memcpy(&before, &state, sizeof state);
        const undrift_result result = undrift_load(&state, words, size);
        if (result && memcmp(&before, &state, sizeof state)) return 2;
        if (!result && !forged && (size != whole || memcmp(words, sound, size))) return 3;
        if (!result) run(&state, 12);
        results[result]++;
        free(words);
    }
    results[undrift_load(&state, (const char *)&unit + 1, unit_size)]++;
    for (int k = 0; k <= UNDRIFT_BLOB_OTHER_CALIBRATION; k++) printf("%ld ", results[k]);
    return 0;
}
