// A ring all-reduce or an all-to-all of 1 GiB in SimGrid, on a three-tier fat-tree of 400 Gb/s links with 1 us each.
// Its leaves are oversubscribed by RATIO, and neighbouring ranks are STRIDE hosts apart.
// Prints the simulated time in seconds.

#include <simgrid/s4u.hpp>

#include <cstdint>
#include <cstdio>
#include <string>
#include <vector>

namespace s4u = simgrid::s4u;
using Hosts = std::vector<s4u::Host*>;

constexpr double BYTES_PER_S = 50e9;
constexpr double LATENCY_S = 1e-6;
constexpr std::uint64_t SIZE = 1 << 30;

// `width` is both the hosts on a leaf and the leaves in a pod.
static Hosts build_fat_tree(unsigned count, unsigned width, unsigned ratio) {
    Hosts hosts(count);
    const auto add_host = [&hosts](s4u::NetZone* zone, const std::vector<unsigned long>&, unsigned long id) {
        hosts[id] = zone->create_host("host" + std::to_string(id), 1e9)->seal();
        return std::make_pair(hosts[id]->get_netpoint(), static_cast<simgrid::kernel::routing::NetPoint*>(nullptr));
    };
    const s4u::FatTreeParams shape(3, {width, width, count / width / width}, {1, width / ratio, width}, {1, 1, 1});
    s4u::create_fatTree_zone("fabric", nullptr, shape, s4u::ClusterCallbacks(add_host), BYTES_PER_S, LATENCY_S,
                             s4u::Link::SharingPolicy::SPLITDUPLEX)
        ->seal();
    return hosts;
}

// Each step's block is passed on once the one before has arrived.
static void ring_rank(std::size_t rank, std::size_t ranks) {
    s4u::Mailbox* const inbox = s4u::Mailbox::by_name(std::to_string(rank));
    s4u::Mailbox* const next = s4u::Mailbox::by_name(std::to_string((rank + 1) % ranks));
    static int block = 0;
    // Without a standing receiver, each send would first wait for its receive.
    inbox->set_receiver(s4u::Actor::self());
    s4u::this_actor::yield();
    for (std::size_t step = 0; step < 2 * (ranks - 1); step++) {
        next->put_init(&block, SIZE / ranks)->detach();
        inbox->get<int>();
    }
}

static void all_to_all_rank(std::size_t rank, const Hosts& hosts) {
    std::vector<s4u::CommPtr> sends;
    for (std::size_t ahead = 1; ahead < hosts.size(); ahead++) {
        sends.push_back(s4u::Comm::sendto_async(hosts[rank], hosts[(rank + ahead) % hosts.size()], SIZE / hosts.size()));
    }
    for (const s4u::CommPtr& send : sends) {
        send->wait();
    }
}

int main(int argc, char** argv) {
    s4u::Engine engine(&argc, argv);
    if (argc != 6) {
        std::fputs("usage: driver ring|all-to-all HOSTS WIDTH RATIO STRIDE\n", stderr);
        return 2;
    }
    // Plain max-min sharing: the default model has factors that were fitted to TCP.
    for (const char* setting : {"network/model:CM02", "network/TCP-gamma:0", "network/crosstraffic:0"}) {
        s4u::Engine::set_config(setting);
    }
    const bool is_ring = std::string(argv[1]) == "ring";
    const Hosts hosts = build_fat_tree(std::stoul(argv[2]), std::stoul(argv[3]), std::stoul(argv[4]));
    const std::size_t stride = std::stoul(argv[5]);
    for (std::size_t rank = 0; rank < hosts.size(); rank++) {
        s4u::Actor::create("rank", hosts[rank * stride % hosts.size()], [&hosts, is_ring, rank] {
            is_ring ? ring_rank(rank, hosts.size()) : all_to_all_rank(rank, hosts);
        });
    }
    engine.run();
    std::printf("%.9f\n", s4u::Engine::get_clock());
}
