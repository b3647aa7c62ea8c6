/* The checks that a blob must pass before any of it is used. */
#ifndef UNDRIFT_BLOB_H
#define UNDRIFT_BLOB_H

#include "undrift.h"
#include "undrift_chain.h"

#define BLOB_VERSION @{ blob.VERSION }
#define BLOB_CALIBRATION 0x43524455u /* "UDRC" */
#define BLOB_SAVED 0x53524455u       /* "UDRS" */

/* CRC-32 of the words that follow the checksum, each from its low byte. */
static uint32_t blob_checksum(const undrift_header *header)
{
    uint32_t crc = 0xFFFFFFFFu, word;
    for (size_t k = 2; k < header->size / 4; k++) {
        unsigned char *bytes = (unsigned char *)&word; /* some words are floats */
        for (size_t j = 0; j < 4; j++) bytes[j] = ((const unsigned char *)header)[4 * k + j];
        crc ^= word;
        for (int bit = 0; bit < 32; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320u : 0);
    }
    return ~crc;
}

static undrift_result blob_check(const void *blob, size_t size)
{
    if ((uintptr_t)blob % 4) return UNDRIFT_BLOB_MISALIGNED;
    if (!blob || size < sizeof(undrift_header)) return UNDRIFT_BLOB_SHORT;
    const undrift_header *header = (const undrift_header *)blob;
    if (header->magic == 0 || header->magic == 0xFFFFFFFFu) return UNDRIFT_BLOB_EMPTY;
    if (header->magic != BLOB_CALIBRATION && header->magic != BLOB_SAVED) {
        return UNDRIFT_BLOB_DAMAGED;
    }
    if (header->size > size) return UNDRIFT_BLOB_SHORT;
    if (header->checksum != blob_checksum(header)) return UNDRIFT_BLOB_DAMAGED;
    return header->version == BLOB_VERSION ? UNDRIFT_LOADED : UNDRIFT_BLOB_VERSION;
}
%% if general

#define BLOB_MOST_LAGS @{ blob.LAYOUT.capacities["lag_count"] }
#define BLOB_MOST_KNOTS @{ blob.MOST_KNOTS }

/* Whether a table of so many words lies within the blob. */
static bool blob_holds(const undrift_calibration *c, const undrift_table *table, uint32_t words)
{
    const uint32_t room = c->header.size / 4 - (uint32_t)(table - (const uint32_t *)c);
    return *table <= room && words <= room - *table;
}

/* A checksum shows only that a blob is as it was written. Whatever wrote it, no index may leave
 * its array, no time may overflow, and no loop may go on for ever. */
static bool blob_is_safe(const undrift_calibration *c)
{
    if (c->header.size < sizeof *c) return false;
    for (int k = 0; k < 9; k++) {
        if (c->axes[k / 3][k % 3] >= 6) return false;
    }
    const undrift_parameters *p = &c->chain;
    const undrift_thermal_parameters *thermal = &p->classical.thermal;
    const uint32_t lags = (uint32_t)thermal->lag_count, knots = (uint32_t)thermal->knot_count;
    const uint32_t terms = SENSOR_DEGREE + lags + knots;
    const uint32_t high_words = p->block_ns[1] | p->early_ns[1] | p->clock.jump_ns[1];
    if (high_words > 0xFFFF || int64_from_words(p->block_ns) < 1000000) return false;
    if (int64_from_words(p->early_ns) > int64_from_words(p->block_ns)) return false;
    if (!thermal->on) return !thermal->scales;
    return lags <= BLOB_MOST_LAGS && knots <= BLOB_MOST_KNOTS &&
           (uint32_t)thermal->term_count == terms && blob_holds(c, &thermal->lag_rates, lags) &&
           blob_holds(c, &thermal->corners, knots + 2) &&
           blob_holds(c, &thermal->bias, 6 * terms) && blob_holds(c, &thermal->scale, 6 * terms);
}
%% endif

#endif
