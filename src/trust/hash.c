/* The variables are named as in the standard. For SHA-256, its a, b, c and so on are v[0], v[1], v[2]. */
#include "trust/hash.h"

#include <endian.h>

enum {
    BLOCK_BYTES = 64,
    BLOCK_WORDS = 16,
    LENGTH_BYTES = 8,
};

/* Mixes one block into `state`. */
typedef void mix_function(uint32_t *state, struct slice block);

static uint32_t rotate_right(uint32_t x, unsigned bits)
{
    return x >> bits | x << (32 - bits);
}

static uint32_t rotate_left(uint32_t x, unsigned bits)
{
    return rotate_right(x, 32 - bits);
}

static uint32_t choose(uint32_t x, uint32_t y, uint32_t z)
{
    return (x & y) ^ (~x & z);
}

static uint32_t majority(uint32_t x, uint32_t y, uint32_t z)
{
    return (x & y) ^ (x & z) ^ (y & z);
}

static void read_words(struct slice block, uint32_t w[static BLOCK_WORDS])
{
    memcpy(w, block.data, BLOCK_BYTES);
    for (size_t t = 0; t < BLOCK_WORDS; t++)
        w[t] = be32toh(w[t]);
}

/* The function and the constant of round `t`, added up. */
static inline uint32_t sha1_round(size_t t, uint32_t b, uint32_t c, uint32_t d)
{
    if (t < 20)
        return choose(b, c, d) + 0x5a827999;
    if (t < 40)
        return (b ^ c ^ d) + 0x6ed9eba1;
    if (t < 60)
        return majority(b, c, d) + 0x8f1bbcdc;
    return (b ^ c ^ d) + 0xca62c1d6;
}

/*
 * A start hashes the image's Java keystore, of some 150 KB, so this keeps its variables in registers: the rounds are unrolled, and
 * only the last 16 words of the schedule are kept (the standard's section 6.1.3).
 */
static void sha1_mix(uint32_t *state, struct slice block)
{
    uint32_t w[BLOCK_WORDS];
    read_words(block, w);
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3], e = state[4];
#pragma GCC unroll 80
    for (size_t t = 0; t < 80; t++) {
        size_t s = t % BLOCK_WORDS;
        if (t >= BLOCK_WORDS)
            w[s] =
                rotate_left(w[(s + 13) % BLOCK_WORDS] ^ w[(s + 8) % BLOCK_WORDS] ^ w[(s + 2) % BLOCK_WORDS] ^ w[s], 1);
        uint32_t sum = rotate_left(a, 5) + sha1_round(t, b, c, d) + e + w[s];
        e = d;
        d = c;
        c = rotate_left(b, 30);
        b = a;
        a = sum;
    }
    state[0] += a;
    state[1] += b;
    state[2] += c;
    state[3] += d;
    state[4] += e;
}

static void sha256_mix(uint32_t *state, struct slice block)
{
    /* The first 32 bits of the fractions of the cube roots of the first 64 primes. */
    static const uint32_t k[64] = {
        0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
        0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
        0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
        0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
        0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
        0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
        0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
        0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
    };
    uint32_t w[64] = { 0 }, v[8];
    read_words(block, w);
    for (size_t t = BLOCK_WORDS; t < ARRAY_LEN(w); t++) {
        uint32_t sigma0 = rotate_right(w[t - 15], 7) ^ rotate_right(w[t - 15], 18) ^ w[t - 15] >> 3;
        uint32_t sigma1 = rotate_right(w[t - 2], 17) ^ rotate_right(w[t - 2], 19) ^ w[t - 2] >> 10;
        w[t] = sigma1 + w[t - 7] + sigma0 + w[t - 16];
    }

    memcpy(v, state, sizeof v);
    for (size_t t = 0; t < ARRAY_LEN(w); t++) {
        uint32_t sum0 = rotate_right(v[0], 2) ^ rotate_right(v[0], 13) ^ rotate_right(v[0], 22);
        uint32_t sum1 = rotate_right(v[4], 6) ^ rotate_right(v[4], 11) ^ rotate_right(v[4], 25);
        uint32_t t1 = v[7] + sum1 + choose(v[4], v[5], v[6]) + k[t] + w[t];
        uint32_t t2 = sum0 + majority(v[0], v[1], v[2]);
        memmove(v + 1, v, sizeof v - sizeof *v);
        v[4] += t1;
        v[0] = t1 + t2;
    }
    for (size_t i = 0; i < ARRAY_LEN(v); i++)
        state[i] += v[i];
}

/* Both hashes end a message alike: with a 1 bit, then zeros, then its length in bits at the end of a block. */
static void mix_message(struct slice bytes, mix_function *mix, uint32_t *state)
{
    uint64_t bits = htobe64((uint64_t)bytes.len * 8);
    struct slice block;
    while (slice_take(&bytes, BLOCK_BYTES, &block))
        mix(state, block);

    char end[2 * BLOCK_BYTES] = { 0 };
    if (bytes.len > 0)
        memcpy(end, bytes.data, bytes.len);
    end[bytes.len] = '\x80';
    struct slice rest = { end, bytes.len + 1 + LENGTH_BYTES <= BLOCK_BYTES ? BLOCK_BYTES : sizeof end };
    memcpy(end + rest.len - LENGTH_BYTES, &bits, LENGTH_BYTES);
    while (slice_take(&rest, BLOCK_BYTES, &block))
        mix(state, block);
}

static void write_words(const uint32_t *words, size_t count, uint8_t *out)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t word = htobe32(words[i]);
        memcpy(out + i * sizeof word, &word, sizeof word);
    }
}

void hash_sha1(struct slice bytes, uint8_t ret[static SHA1_BYTES])
{
    uint32_t state[] = { 0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0 };
    mix_message(bytes, sha1_mix, state);
    write_words(state, ARRAY_LEN(state), ret);
}

void hash_sha256(struct slice bytes, uint8_t ret[static SHA256_BYTES])
{
    /* The first 32 bits of the fractions of the square roots of the first 8 primes. */
    uint32_t state[] = {
        0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19
    };
    mix_message(bytes, sha256_mix, state);
    write_words(state, ARRAY_LEN(state), ret);
}
