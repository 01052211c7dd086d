// Teaches a robot on a rail to stop at its dock. Usage: docking [NAME [SEED]]
#include <agentd/client.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <random>

constexpr int kEpisodeSteps = 20, kEpisodesInRound = 20, kRounds = 50, kTrials = 20;
constexpr double kTolerance = 0.05;

// The robot sees its own position and the dock's, and sets its speed.
class Rail {
 public:
  explicit Rail(std::uint64_t seed) : random_(seed) {}

  void reset() {
    std::uniform_real_distribution<double> anywhere(-0.8, 0.8);
    robot_ = anywhere(random_);
    dock_ = anywhere(random_);
  }
  void drive(double speed) { robot_ = std::clamp(robot_ + 0.2 * speed, -1.0, 1.0); }
  std::array<double, 2> observation() const { return {robot_, dock_}; }
  double distance() const { return std::abs(robot_ - dock_); }

 private:
  std::mt19937_64 random_;
  double robot_ = 0, dock_ = 0;
};

// Plays one episode, and returns whether the robot ended at the dock.
bool play(agentd::Stream& stream, Rail& rail) {
  rail.reset();
  agentd::Action action = stream.start(rail.observation());
  for (int step = 1; !action.empty(); ++step) {
    rail.drive(action[0]);
    action = stream.step(rail.observation(), -rail.distance(), false, step == kEpisodeSteps);
  }
  return rail.distance() < kTolerance;
}

int main(int argc, char** argv) try {
  const std::string name = argc > 1 ? argv[1] : "docking";
  agentd::Spec spec{agentd::box({2}, {-1}, {1}), agentd::box({1}, {-1}, {1}), "adaaddpg"};
  spec.seed = argc > 2 ? std::strtoull(argv[2], nullptr, 10) : 0;
  spec.settings = R"({"gamma": 0.5, "n_step": 1, "reward_scale": 1, "hidden": [32, 32], "batch_size": 64,
                      "learning_rate": 0.003, "actor_learning_rate": 0.001, "polyak": 0.05, "updates_per_step": 2,
                      "learning_starts": 200, "replay_size": 20000, "schedule_steps": 4000})";

  const agentd::Agent agent = agentd::Host().create(name, spec);
  agentd::Stream learning = agent.stream(agentd::v1::MODE_LEARN), greedy = agent.stream();
  Rail rail(spec.seed);
  for (int round = 0; round < kRounds; ++round) {
    for (int episode = 0; episode < kEpisodesInRound; ++episode) play(learning, rail);
    int docked = 0;
    while (docked < kTrials && play(greedy, rail)) ++docked;
    std::cout << agent.stats().steps() << " steps: docked " << docked << " times in a row\n";
    if (docked == kTrials) {
      std::cout << "solved, and saved as " << name << "@" << agent.save() << "\n";
      return 0;
    }
  }
  std::cerr << "not solved\n";
  return 1;
} catch (const agentd::AgentError& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
